/* To add a batch system's hook, define a struct hook_system in a new file here, and list it in
 * hook.c. Its scripts go into daemon/hooks, and the variable with its job id into
 * pin_batch_job_id(). */
#pragma once

#include "pinctl/hooks/reservation.h"

/* Hooks get a short PATH or none, and batch systems built from source land in /usr/local. */
#define HOOK_DEFAULT_PATH "/usr/bin:/bin"
#define HOOK_EXTRA_PATH "/usr/local/bin"

enum { HOOK_COMMAND_SECONDS = 5 }; /* for the batch system's own commands */

struct hook_job {
    struct reservation wanted;
    pid_t pid;        /* a process to put into the reservation, or 0 */
    bool attached;    /* the job's user named that process */
    int64_t deadline; /* for the batch system's own commands */
};

struct hook_system {
    const char *name;
    /* Sets job->wanted's slots or CPUs to what the job has on this host. */
    int (*find_cpus)(struct hook_job *job, struct pin_error *err);
    /* The ids of the jobs on this host, of which none may be missing, or NULL. */
    json_object *(*list_jobs)(const struct hook_job *job, struct pin_error *err);
    /* Called, unless NULL, once a process of the job has entered. */
    void (*after_enter)(const struct hook_job *job);
    bool binds_tasks; /* where it confines a job, it may give each task a mask of its own */
    const struct hook_checker *checker;
};

/* What one of the batch system's commands prints, if it succeeds in time. The caller frees it. */
char *hook_run_command(const struct hook_job *job, const char *const argv[], struct pin_error *err);

/* The rest of the line in a listing of "KEY = VALUE" lines, or NULL. */
const char *hook_find_setting(const char *listing, const char *key);

/* Whether both name one host, domains and letter case aside. A name ends at '/' or a blank. */
bool hook_same_host(const char *one, const char *other);

/* Torque and OpenPBS: adopts the CPUs of the job's cpuset, if there is one with this path. */
bool pbs_adopt_cpuset(struct hook_job *job, const char *format, ...) PIN_PRINTF(2, 3);

/* Torque and OpenPBS: the jobs of which pbs_mom keeps a record under its home folder. */
json_object *pbs_list_jobs(const struct hook_job *job, const char *home, struct pin_error *err);

const char *torque_home(void);

/* The ids of the jobs that Slurm has on the node, or NULL. */
json_object *slurm_list_jobs(const struct hook_job *job, const char *node, struct pin_error *err);
