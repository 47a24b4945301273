/* pinctl hook check. It only reads: it reserves nothing, and runs no hook, since a site's own
 * prologue or epilogue may act on the jobs that are here. */
#pragma once

#include <limits.h>
#include <time.h>

#include "pinctl/hooks/system.h"

struct check {
    const char *subject; /* what the findings are about, such as "Slurm" */
    size_t nfaults;
    time_t changed; /* when the daemon started, or a file that was examined last changed */

    /* For a has_job() that must ask the batch system's server. */
    bool has_server;
    json_object *jobs;
};

struct hook_checker {
    const char *title;
    bool (*is_installed)(void);
    void (*check)(struct check *check);
    /* Whether the batch system has the job on this host. Returns 1, 0, or -1 if that is unknown. */
    int (*has_job)(struct check *check, const char *id);
};
extern const struct hook_checker torque_checker, openpbs_checker, slurm_checker;

/* `args` may name a batch system; otherwise those that are installed are checked. */
int check_hooks(const struct hook_system *const systems[], size_t nsystems, char **args);

/* Each prints a finding. Only a fault changes the exit status. */
void check_ok(struct check *check, const char *format, ...) PIN_PRINTF(2, 3);
void check_warn(struct check *check, const char *cure, const char *format, ...) PIN_PRINTF(3, 4);
void check_fault(struct check *check, const char *cure, const char *format, ...) PIN_PRINTF(3, 4);

/* A path or a cure, which lives to the end of the calling expression. */
struct check_text {
    char text[PATH_MAX];
};
struct check_text check_format(const char *format, ...) PIN_PRINTF(1, 2);

/* One of the scripts that a batch system must run. */
struct hook_script {
    const char *system, *name, *event; /* as "slurm", "Prolog" and "begin" */
    const char *path;                  /* the PATH that it starts with */
    bool needs_pid, runs_as_user;
};

/* How such a script comes to call pinctl. */
struct hook_call {
    char hook[PATH_MAX];   /* what the batch system runs */
    char caller[PATH_MAX]; /* that, or a script that it runs */
    char pinctl[PATH_MAX];
    char path[PATH_MAX]; /* PATH at the call */
    bool passes_pid;
};

/* Where this installation has its copy of the script. */
struct check_text check_shipped(const struct hook_script *script);

/* As hook_run_command(), with a time limit of its own. */
char *check_run(const char *const argv[], struct pin_error *err);

/* check_host.c */

/* A regular file's text, or NULL. The caller frees it. */
char *check_read(const char *path);

/* Counts the file towards check->changed. */
void check_note_file(struct check *check, const char *path);

/* When a process started, and when the oldest whose name matches did. 0 if there is none. */
time_t check_start_time(pid_t pid);
time_t check_daemon_start_time(const char *name);

bool check_find_command(const char *name, const char *folders, char path[PATH_MAX]);

/* These report a fault before they return false. */
bool check_is_executable(struct check *check, const char *path, bool by_users);
bool check_pinctl_runs(struct check *check, const char *path, bool by_users);
bool check_hook_finds(struct check *check, const struct hook_call *call, const char *name,
                      char path[PATH_MAX]);

/* check_script.c */

/* Whether a file that matches the pattern leads to "pinctl hook SYSTEM EVENT". Reports nothing. */
bool check_find_call(struct check *check, const char *pattern, const struct hook_script *wanted,
                     struct hook_call *call);

/* Reports whether the call that was found can be made. */
bool check_call_works(struct check *check, const struct hook_script *wanted,
                      const struct hook_call *call);

/* check_jobs.c */

/* Compares the batch system's jobs on this host with the daemon's reservations. */
void check_jobs(struct check *check, const struct hook_checker *checker);

/* has_job() for Torque and OpenPBS. */
int check_pbs_has_job(const char *home, const char *id);
