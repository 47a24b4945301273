/* Processes that a rank started, and whose parent has gone: they fall to the agent. */
#pragma once

#include "launcher/agent/io/streams.h"
#include "launcher/agent/terminal.h"
#include "launcher/reach/tree.h"

struct leftovers {
    pid_t *pids; /* the caller frees them */
    size_t count;
};

/* The living children of this process, with their descendants; but not `ranks`, helpers, or the
 * remote shells of `tree`, which may be NULL. */
struct leftovers leftovers_find(const pid_t ranks[], size_t nranks, const struct tree *tree);

/* Keeps those that have one of the ranks' outputs open, or whose descriptors are hidden. */
void leftovers_keep_writers(struct leftovers *leftovers, const struct streams *streams,
                            const struct rank_terminal *terminal);

/* "xz (pid 4711), tee (pid 4712)", for the caller to free. NULL if there are none. */
char *leftovers_name(const struct leftovers *leftovers);

/* Gives each of their threads that is bound within `claimed` all of `allowed`. */
void leftovers_unbind(const struct leftovers *leftovers, hwloc_const_bitmap_t claimed,
                      hwloc_const_bitmap_t allowed);
