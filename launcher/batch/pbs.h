/* Torque and OpenPBS: what pbs.c and the other pbs_*.c files share. */
#pragma once

#include "launcher/batch/system.h"

extern const struct batch_starter pbs_starter;

/* The path of one of PBS's commands, for the caller to free, or NULL. */
char *pbs_find_command(const struct strings *env, const char *name);

/* Whether the names are equal, or one is the other with a domain. */
bool pbs_same_host(const char *one, const char *other);

/* What an OpenPBS job holds, in the order of its request. A host may have several chunks. */
struct chunks {
    struct strings hosts;
    struct chunk {
        size_t cpus;
        size_t ranks;   /* mpiprocs; 0 if the request is unknown */
        size_t threads; /* ompthreads, or 0 */
    } * items;
    bool exclusive; /* the job has its hosts to itself; also under Torque */
};

/* There are none if the server gives no answer within seconds. It is asked once in a process. */
const struct chunks *qstat_chunks(const struct strings *env);

/* Replaces the chunks with those in the output of `qstat -f`. */
void qstat_read(struct chunks *chunks, const char *output);
