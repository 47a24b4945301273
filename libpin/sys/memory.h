/* Reading how much memory there is, and who holds it. All figures are bytes. Cache that can be
 * reclaimed is never counted as held, /dev/shm always is, and swap is never counted as room. */
#pragma once

#include "libpin/sys/cgroup.h"

struct pin_memory {
    int64_t total, available;
};

/* Without the pool of huge pages. Zero if it is unknown. */
struct pin_memory pin_memory_of_host(void);

/* What is available on a NUMA node; -1 if the kernel has no such nodes. */
int64_t pin_memory_on_node(unsigned node);

/* Within the limit of this cgroup itself, found for "memory". Zero if it has none. */
struct pin_memory pin_memory_of_cgroup(const struct pin_cgroup *cgroup);

/* What the cgroup in this folder holds in RAM. */
int64_t pin_memory_held_in(const char *folder);

/* The part of that which is shared memory, or files in /dev/shm. */
int64_t pin_memory_shared_in(const char *folder);

/* Whether the cgroup in this folder has reached its own limit, and lost a process to the kernel. */
bool pin_memory_limit_has_killed(const char *folder);

struct pin_held {
    int64_t anonymous, shared, swapped;
};

/* Quick, but a page that processes have in common counts for each of them. */
struct pin_held pin_memory_mapped(pid_t process);

/* No page counts for two processes. It may take a walk through all the process's pages. */
struct pin_held pin_memory_own(pid_t process);

/* The anonymous memory that is surely its own, without that walk, which a process can block. */
int64_t pin_memory_own_at_least(pid_t process);

/* The number after `key` at the start of a word in one of the kernel's tables, or 0. */
int64_t pin_memory_figure(const char *text, const char *key);
