/* Sets of CPUs (or NUMA nodes, or GPUs) as text and as the kernel's masks. */
#pragma once

#include <hwloc.h>

#include "libpin/sys/base.h"

/* Eight times the most that Linux can be built for. */
enum { PIN_MAX_CPUS = 65536 };

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `index` */
#define PIN_FOREACH(index, set) \
    for (int index = hwloc_bitmap_first(set); (index) >= 0; (index) = hwloc_bitmap_next(set, index))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Union, difference and intersection in place. They return -1 if memory ran out. */
int pin_set_add(hwloc_bitmap_t set, hwloc_const_bitmap_t other);
int pin_set_remove(hwloc_bitmap_t set, hwloc_const_bitmap_t other);
int pin_set_keep(hwloc_bitmap_t set, hwloc_const_bitmap_t other);

/* Carries a set that lay on the CPUs `from` over to the CPUs `to`, CPU for CPU. A CPU that is in
 * both stays, all of `from` becomes all of `to`, and where `to` is smaller its CPUs are used again.
 * `to` is not empty. Returns -1 if memory ran out. */
int pin_set_map(hwloc_bitmap_t set, hwloc_const_bitmap_t from, hwloc_const_bitmap_t to);

/* Reads the kernel's list form ("0-3,8"; "" is the empty set). The caller frees the result. */
hwloc_bitmap_t pin_set_parse(const char *list, struct pin_error *err);

/* The CPUs that are online now, or NULL if that cannot be read. The caller frees the result. */
hwloc_bitmap_t pin_set_online(void);

/* The list form for a message, cut short with "..." if it is very long. The result lives to the
 * end of the calling expression: printf("%s", pin_set_text(cpus).text). */
struct pin_text {
    char text[128];
};
struct pin_text pin_set_text(hwloc_const_bitmap_t set);

/* The memory that hwloc takes for a set, which grows with its highest number; 0 for NULL. */
size_t pin_set_bytes(hwloc_const_bitmap_t set);

/* A set laid out as system calls take it, so that it can be applied between fork and exec. */
struct pin_mask {
    size_t size; /* bytes in use */
    unsigned long words[PIN_MAX_CPUS / (8 * sizeof(unsigned long))];
};
void pin_mask_from_set(struct pin_mask *mask, hwloc_const_bitmap_t set);

/* The affinity of a thread; 0 is the caller. These return -1 with errno set. */
int pin_affinity_get(pid_t thread, hwloc_bitmap_t cpus);
int pin_affinity_set(pid_t thread, hwloc_const_bitmap_t cpus);

/* Lets the calling thread run anywhere in its cpuset. */
void pin_affinity_widen(void);
