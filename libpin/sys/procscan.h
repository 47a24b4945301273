/* Finding the threads that someone has pinned, and whether they are busy. */
#pragma once

#include "libpin/sys/cpuset.h"
#include "libpin/sys/sleepers.h"

enum { PIN_BUSY_PERCENT = 50 };

/* A thread whose mask is narrower than the machine. */
struct pin_pinned_thread {
    pid_t id;
    hwloc_bitmap_t mask;
    int cpu;          /* where it last ran */
    int64_t runnable; /* nanoseconds, in all */
    int percent;      /* of the time since the last scan; 0 if it had another mask then */
    bool busy;
    bool unconfirmed; /* busy only by one look */
};

struct pin_process {
    pid_t pid;
    ino_t inode; /* of its folder, which a later process with its pid does not have; or 0 */
    struct pin_process_clock clock; /* at the last scan */
    int64_t clock_at, threads_at;   /* when that read the clock, and when the threads */
    int percent;                    /* of a CPU that it used since the scan before */
    struct pin_proc info;
    /* Of many that sleep, only one for each mask may be here. */
    struct pin_pinned_thread *pinned;
    size_t npinned;
    struct pin_sleepers sleepers; /* empty if it has few threads */
};

struct pin_procscan {
    hwloc_const_bitmap_t machine;
    /* Whether to leave a pinned thread out. May be NULL. */
    bool (*is_exempt)(const struct pin_process *, hwloc_const_bitmap_t mask, void *context);
    void *context;

    struct pin_process *processes; /* by pid */
    size_t nprocesses;
    int64_t listed_at; /* when /proc was last listed */
    pid_t listed_to;   /* the last pid that had been given out then; or 0 */
    bool partial;      /* /proc hides others' processes: hidepid, or a container */
};

/* Zero the structure and set its first three fields before the first scan. */
int pin_procscan_update(struct pin_procscan *scan, int64_t now, struct pin_error *err);
const struct pin_process *pin_procscan_find(const struct pin_procscan *scan,
                                            pid_t pid); /* or NULL */
void pin_procscan_clear(struct pin_procscan *scan);
