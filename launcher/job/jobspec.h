/* What every agent is told about the job: the part of its description that concerns a host, and
 * the state of pinrun's own process, which ranks inherit wherever they run. */
#pragma once

#include <limits.h>
#include <sys/resource.h>

#include "launcher/job/job.h"

enum { SECRET_SIZE = 33 };

struct jobspec {
    /* Without hosts or groups. A segment's directory is absolute, unless it names a task. */
    struct job job;
    char directory[PATH_MAX]; /* pinrun's own */
    char id[PIN_NAME_SIZE];
    char token[PIN_KEY_SIZE]; /* names the job's files */
    char secret[SECRET_SIZE]; /* the PMIx namespace, which is all that guards that server */
    struct rlimit limits[RLIM_NLIMITS];
    mode_t umask;
    bool ignores_hangup;
    bool has_terminal; /* as its stdout, of this size: */
    unsigned short rows, columns;
};

/* Call it before this process changes its limits or signals. */
json_object *jobspec_to_json(const struct job *job, struct pin_error *err);

/* The caller clears jobspec->job, whatever the result. */
int jobspec_from_json(struct jobspec *jobspec, json_object *json, struct pin_error *err);
