/* Finding the cores on which a sweep's tasks run slowly. Each is compared with the others of its
 * host, so that neither unlike hosts nor unlike tasks make a core look slow. */
#pragma once

#include "launcher/util/alloc.h"

/* Zero it. */
struct slow_cores {
    struct timed_host *hosts;
    size_t nhosts;
};

/* A task that has succeeded. Times are milliseconds. */
struct timed_task {
    size_t number;
    size_t host;
    const char *cpus;
    int64_t elapsed;
    int64_t lost; /* to other work and interrupts; -1 if that is unknown */
};

void slow_cores_add(struct slow_cores *cores, const struct timed_task *task);

/* A warning about the host's slow cores, which the caller frees; or NULL. */
char *slow_cores_describe(const struct slow_cores *cores, size_t host, const char *name);

void slow_cores_clear(struct slow_cores *cores);
