/* A rank's program with its tool before it. Only the command changes: the environment, and all else
 * that depends on the MPI library, stay the program's. */
#pragma once

#include "launcher/agent/setup/part.h"

struct tool {
    struct segment segment;
    struct program program; /* whose file has yet to be found */
};

/* False, with nothing to clear, if the rank has no tool. `program` must outlive the result. */
bool tool_init(struct tool *tool, const struct program *program, const struct job *job, int rank);
void tool_clear(struct tool *tool);
