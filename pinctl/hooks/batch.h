/* What the job hooks learn from a batch system, and the means that the three systems share. */
#ifndef PINCTL_HOOKS_BATCH_H
#define PINCTL_HOOKS_BATCH_H

#include "pinctl/hooks/reservation.h"

struct batch_job {
    struct reservation wanted;
    pid_t pid;        /* a process to put into the reservation, or 0 */
    bool attached;    /* the job's user named that process */
    int64_t deadline; /* for the batch system's own commands */
};

struct batch_system {
    const char *name;
    /* Sets job->wanted's slots or CPUs to the job's share of this host. */
    int (*find_share)(struct batch_job *job, struct pin_error *err);
    /* The ids of the jobs on this host, of which none may be missing, or NULL. */
    json_object *(*list_jobs)(const struct batch_job *job, struct pin_error *err);
    /* Called, unless NULL, once a process of the job has entered. */
    void (*greet)(const struct batch_job *job);
};
extern const struct batch_system batch_torque, batch_openpbs, batch_slurm;

/* The variable's value, unless it is unset or empty. */
const char *batch_variable(const char *name, const char *otherwise);

/* What one of the batch system's commands prints, if it succeeds in time. The caller frees it. */
char *batch_ask(const struct batch_job *job, const char *const argv[], struct pin_error *err);

/* The rest of the line in a listing of "KEY = VALUE" lines, or NULL. */
const char *batch_setting(const char *listing, const char *key);

/* Whether both name one host, domains and letter case aside. A name ends at '/' or a blank. */
bool batch_same_host(const char *one, const char *other);

/* Both PBSs: adopts the CPUs of the cpuset PARENT/JOB, if there is one. */
bool batch_adopt_cpuset(struct batch_job *job, const char *parent);

/* Both PBSs: the jobs of which pbs_mom keeps a record under its home folder. */
json_object *batch_spooled_jobs(const struct batch_job *job, const char *home,
                                struct pin_error *err);

#endif
