/* Where the parts of a sample come from. observe.c calls these in order. */
#pragma once

#include "libpin/sys/cpuuse.h"
#include "libpin/sys/procscan.h"
#include "pinctl/sample/sample.h"

/* Asks for the status, and fills the sample's jobs and its sets of CPUs. */
int jobs_read(struct sample *sample, struct pin_error *err);

/* The job that has this process as a rank, with the rank in *rank; or NULL. */
const struct job *jobs_find_rank(const struct sample *sample, pid_t pid,
                                 const struct job_rank **rank);

/* Adds the processes that ran between the last two scans, and those of Pin's jobs. Call jobs_read()
 * first. */
int processes_add(struct sample *sample, const struct pin_procscan *scan, struct pin_error *err);

/* The sample's entry for a process, which is added if need be; NULL if memory ran out. */
struct process *processes_get(struct sample *sample, const struct pin_procscan *scan,
                              const struct pin_process *scanned, struct pin_error *err);

/* Gives the processes that used a CPU between the last two looks their `load`. */
int load_add(struct sample *sample, const struct pin_procscan *scan, const struct pin_cpuuse *use,
             struct pin_error *err);

/* Gives the processes their busy threads as of the last scan, and takes the cores that pinned
 * threads occupy out of sample->free_cpus. */
int processes_find_busy(struct sample *sample, const struct pin_procscan *scan,
                        struct pin_error *err);

/* The reservation of the process's user that the mask lies within, or NULL. */
const struct job *reservations_holding(const struct sample *sample, const struct process *process,
                                       hwloc_const_bitmap_t mask);

/* Finds the busy ranks that are pinned onto another job although their user has a reservation, and
 * gives each its `intrudes_on` and the `reservation` that it belongs in. */
void reservations_find_strays(struct sample *sample);

/* A quick test: without two busy threads whose masks overlap, nothing is stacked. */
bool processes_may_be_stacked(const struct pin_procscan *scan);

/* Totals since it started, with CPU times in ticks and the runnable and waiting times in
 * milliseconds. */
struct usage procfs_totals(const struct process *process);

/* What it used in the `ms` since those totals were read. */
struct usage procfs_usage(const struct process *process, const struct usage *before, int64_t ms);

/* Its soft limit on locked memory, in bytes. */
int64_t procfs_memlock(const struct process *process);

struct pin_shm procfs_shm(const struct process *process);

/* Adds to `cpus` the masks of its threads that reach outside its job's CPUs. */
int procfs_find_escapes(const struct process *process, hwloc_bitmap_t cpus);

/* Fills process->memory, on a machine with several NUMA nodes. The kernel walks the page tables for
 * this, which takes milliseconds a gigabyte. Like the last, it returns -1 if memory ran out. */
int procfs_locate_memory(const struct sample *sample, struct process *process);

/* Lists each cgroup with a quota that holds a sampled process, and starts counting its periods. */
int quotas_begin(struct sample *sample, struct pin_error *err);

/* Leaves in each the periods since then, and in how many it was throttled. */
void quotas_end(struct sample *sample);

/* The rows of /proc/interrupts and /proc/softirqs, as counts since boot. */
struct interrupts {
    struct interrupt_row {
        char label[16]; /* "24", "LOC", "NET_RX" */
        char device[64];
        int64_t *counts; /* by CPU number */
    } * rows;
    size_t nrows;
};

/* Seeks /proc under `root`. The caller clears *table whatever the result. */
int interrupts_read(struct interrupts *table, const char *root, size_t ncpus,
                    struct pin_error *err);
void interrupts_clear(struct interrupts *table);

/* Gives each of the sample's CPUs its busiest IRQ and its rate of receiving. */
void interrupts_compare(struct sample *sample, const struct interrupts *before,
                        const struct interrupts *after, int64_t ms);
