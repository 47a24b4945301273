/* A cgroup that pind makes for some of a job's processes, in one hierarchy of either version. They
 * go back to their home, the cgroup that they came from, when it is removed. Failures set errno. */
#pragma once

#include <stdio.h>

#include "libpin/sys/cgroup.h"

struct job_cgroup {
    struct pin_cgroup cgroup, home;

    /* Kept by cgroup_store.c. */
    off_t record;
    struct job_cgroup *next;
};

/* Fills in *group as a child of `parent`, with a name of its own. */
int job_cgroup_name(struct job_cgroup *group, const struct pin_cgroup *parent,
                    const struct pin_cgroup *home);
int job_cgroup_make(const struct job_cgroup *group);

/* Fails while it has processes that cannot be moved, as they are exiting. */
int job_cgroup_remove(const struct job_cgroup *group);

/* Moves a process in. Its threads keep their masks. */
int job_cgroup_add(const struct job_cgroup *group, pid_t pid);

/* For pin_proc_next_child(); or NULL. The caller closes it. */
FILE *job_cgroup_threads(const struct job_cgroup *group);

/* Whether any pind has made this cgroup. */
bool job_cgroup_is_pins(const struct pin_cgroup *cgroup);

/* In multiples of the usual weight, and within what the kernel allows. */
int job_cgroup_set_weight(const struct job_cgroup *group, double weight);
long job_cgroup_usual_weight(bool unified);

/* Nanoseconds of CPU time; -1 in a hierarchy that does not count them. */
int64_t job_cgroup_usage(const struct job_cgroup *group);

int job_cgroup_set(const struct job_cgroup *group, const char *file, int64_t value);
int job_cgroup_write(const char *folder, const char *file, const char *text);
