/* Asking the system daemon to reserve a batch job's cores. None of this starts a daemon. */
#pragma once

#include "libpin/sys/json.h"

struct reservation {
    const char *job;
    const char *user; /* a name or a number */
    long slots;       /* unless `cpus` names them */
    hwloc_bitmap_t cpus;
    bool adopted;       /* the batch system itself confines the job to `cpus` */
    bool exclusive;     /* it has the node to itself, whatever its slots */
    bool keeps_size;    /* a larger reservation that it already has stays */
    json_object *alive; /* the ids of all jobs on this host, or NULL if they are unknown */
    int64_t alive_at;   /* just before the batch system was asked for them */
};
void reservation_clear(struct reservation *wanted);

struct entrant {
    pid_t pid;
    bool attached; /* the job's user named it, so root may enter only what that user could */
    bool unbound;  /* the batch system binds no task, even where it confines the job */
};

/* These return the daemon's reply, which the caller frees, or NULL. */
json_object *reservation_make(const struct reservation *wanted, struct pin_error *err);
json_object *reservation_enter(const char *job, struct entrant entrant, struct pin_error *err);
json_object *reservation_release(const char *job, struct pin_error *err);
json_object *reservation_status(struct pin_error *err);
