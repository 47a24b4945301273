/* Reading /proc. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

#include "libpin/sys/base.h"

struct pin_proc {
    char command[16]; /* printable */
    char state;
    pid_t parent, session;
    int64_t started; /* ticks since boot: with the pid, it names one process for good */
    int64_t ticks;   /* of CPU time */
    bool kernel;
    bool is_exiting; /* or has exited; in cgroup v1 it then seems to be in the top cgroup */
    long nthreads;
    int cpu; /* where it last ran */
    int64_t system_ticks, faults, major_faults;
    int64_t children_ticks; /* of those that its process has waited for */
};

/* Of one thread; a process's id gives its first. Returns -1 if it is gone or hidden. */
int pin_proc_read(pid_t thread, struct pin_proc *proc);
int pin_proc_parse(char *text, struct pin_proc *proc); /* the same, from any stat file */

/* The parent of a process, or 0. */
pid_t pin_proc_parent(pid_t pid);

/* The user that a process runs as, or -1. */
uid_t pin_proc_owner(pid_t pid);

/* Whether its real, effective and saved user are all `uid`: root may act as someone for a while. */
bool pin_proc_is_wholly(pid_t pid, uid_t uid);

/* The path that a process (0: this one) was started from, even if an upgrade has since put another
 * file there. */
int pin_proc_program(pid_t pid, char path[PATH_MAX]);

/* The next id in /proc or in a task folder, ascending; 0 at the end, or if `folder` is NULL. */
pid_t pin_proc_next(DIR *folder);

/* The threads of a process for pin_proc_next(), or NULL. The caller closes it. */
DIR *pin_proc_threads(pid_t pid);

/* Opens a descriptor's file anew, so that the two share no locks and no mode. Never blocks. */
int pin_proc_reopen(int fd, int mode);

/* As closefrom(), which glibc lacks before 2.34. `first` is above 0. */
int pin_proc_close_from(int first);

/* Nanoseconds that a thread has spent on a CPU, and waiting for one; 0 if unknown. */
struct pin_clocks {
    int64_t running, waiting;
};
struct pin_clocks pin_proc_clocks(pid_t thread);
int64_t pin_proc_runnable(pid_t thread); /* their sum */

/* For many threads of one process, these are quicker. `threads` is from pin_proc_threads(). */
struct pin_clocks pin_proc_clocks_in(DIR *threads, pid_t thread);
bool pin_proc_runs_in(DIR *threads, pid_t thread); /* whether it is runnable */

/* Visits every thread of the process and of its descendants. What ends meanwhile is left out. */
void pin_proc_walk(pid_t pid, void (*visit)(void *context, pid_t process, pid_t thread),
                   void *context);

/* The children of one thread, for pin_proc_next_child(); or NULL. The caller closes it. */
FILE *pin_proc_children(pid_t process, pid_t thread);
pid_t pin_proc_next_child(FILE *children); /* 0 at the end, or if `children` is NULL */
