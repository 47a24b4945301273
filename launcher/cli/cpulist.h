/* Reads lists of CPUs in the order written: a set for each rank. */
#pragma once

#include "launcher/job/job.h"

struct cpulist {
    struct pin_named *items;
    size_t count;
};

void cpulist_clear(struct cpulist *list);

/* Each of these replaces what the list held. */

/* "3,8-11": one number a rank. */
int cpulist_read_each(struct cpulist *list, const char *text, enum pin_numbering numbering,
                      struct pin_error *err);

/* Sets of CPUs, such as "0+2,6-8", where `between` is "," and `within` is '+'. */
int cpulist_read_sets(struct cpulist *list, const char *text, const char *between, char within,
                      struct pin_error *err);

/* "[f0,0xf]" */
int cpulist_read_masks(struct cpulist *list, const char *text, struct pin_error *err);

/* All of a list that is not empty, as one set that the caller owns. */
struct pin_named cpulist_union(const struct cpulist *list);

/* Adds ranges, separated by `within`, to `set`. False if the text is anything else. */
bool scan_cpus(const char *text, char within, hwloc_bitmap_t set);
