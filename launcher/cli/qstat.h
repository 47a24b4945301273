/* What an OpenPBS job holds, which only its server can tell. */
#ifndef PINRUN_CLI_QSTAT_H
#define PINRUN_CLI_QSTAT_H

#include "launcher/util/alloc.h"

/* In the order of the request; a host may have several. */
struct chunks {
    struct strings hosts;
    size_t *cpus;
};

/* There are none if the server gives no answer within seconds. It is asked once in a process. */
const struct chunks *qstat_chunks(const struct strings *env);

/* Replaces the chunks with those in the output of `qstat -f`. */
void qstat_read(struct chunks *chunks, const char *output);

#endif
