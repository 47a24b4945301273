/* Which processes have used CPU time between two looks, and where. It needs no privilege. */
#pragma once

#include "libpin/sys/cpuset.h"
#include "libpin/sys/sleepers.h"

/* Times are nanoseconds. */
struct pin_cpuuse_process {
    pid_t pid;
    ino_t inode; /* of its folder, which a later process with its pid does not have */
    struct pin_proc info;
    struct pin_process_clock clock; /* its CPU time in all */
    int64_t own;                    /* since the look before */
    int64_t children;  /* the same, of those that have ended since: a build's compilers, say */
    bool was_runnable; /* its first thread, at both looks */
};

/* Zero it before the first look, which finds no use yet. */
struct pin_cpuuse {
    struct pin_cpuuse_process *processes; /* by pid */
    size_t nprocesses;
    int64_t when, span; /* milliseconds */
};

int pin_cpuuse_update(struct pin_cpuuse *use, struct pin_error *err);
void pin_cpuuse_clear(struct pin_cpuuse *use);

const struct pin_cpuuse_process *pin_cpuuse_find(const struct pin_cpuuse *use,
                                                 pid_t pid); /* or NULL */

/* Whether `pid` is `ancestor`, or descends from it. */
bool pin_cpuuse_descends(const struct pin_cpuuse *use, pid_t pid, pid_t ancestor);

/* A time as a percentage of one CPU, between the last two looks. */
int64_t pin_cpuuse_percent(const struct pin_cpuuse *use, int64_t nanoseconds);

/* Divides the process's time among the entries of by_cpu[], which it adds to. This is an estimate:
 * its own goes to where its threads are now, and its children's evenly to the CPUs of its mask. */
int pin_cpuuse_locate(const struct pin_cpuuse_process *process, int64_t by_cpu[], size_t ncpus,
                      struct pin_error *err);

/* The sum of those entries for a set of CPUs. */
int64_t pin_cpuuse_sum(const int64_t by_cpu[], size_t ncpus, hwloc_const_bitmap_t cpus);
