/* The records of jobs whose end is not in a log, and telling whether their heads still live. */
#pragma once

#include "libpin/history/folder.h"

/* Where a pid has its meaning. */
struct pin_place {
    char host[65], boot[16];
    int64_t pid_space;
};
struct pin_place pin_place_here(void);

/* Visits each record, which lasts until `visit` returns. That of a head that has died has that
 * cause, and is moved to this host's log if possible. Returns -1 if memory ran out, or `visit` did.
 * `visit` may be NULL. */
int pin_running_review(const struct pin_folder *folder,
                       int (*visit)(void *context, const struct pin_record *), void *context);
