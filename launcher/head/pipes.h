/* Which processes hold which ends of pipes and FIFOs, from /proc. Only the user's own show. */
#pragma once

#include "launcher/util/alloc.h"

enum { PIPE_READS = 1, PIPE_WRITES = 2, PIPE_EITHER = PIPE_READS | PIPE_WRITES };

struct pipe_end {
    pid_t pid;
    int fd; /* -1 for a FIFO that is only named in its arguments, and so may be used either way */
    dev_t device;
    ino_t inode;
    unsigned access;
};

struct pipe_ends {
    struct pipe_end *items; /* the caller frees them */
    size_t count;
};

/* Leaves out a pipe that the process has open both ways: that carries tokens, as make's does. */
void pipes_add_open(struct pipe_ends *ends, pid_t pid);

/* Adds the FIFOs that its arguments name, which do not show while open() waits for the other end.
 * `has_scripts` also looks at each word within an argument. */
void pipes_add_named(struct pipe_ends *ends, pid_t pid, bool has_scripts);

/* Whether its arguments name the descriptor, as a shell's process substitution does. */
bool pipes_is_argument(const struct pipe_end *end);

bool pipes_are_same(const struct pipe_end *one, const struct pipe_end *other);
