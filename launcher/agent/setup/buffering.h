/* Whether a rank writes to a pty or a pipe. With a pipe it buffers its last lines, and loses them
 * when it dies. Hydra's libraries turn that buffer off. Open MPI relies on the pty that its
 * launcher gives, which is much slower than a pipe, and makes some programs colour their output or
 * refuse to write it. */
#pragma once

#include "launcher/agent/setup/part.h"

/* Returns whether the program is to write to a pty. If not, and Open MPI may yet be behind it, as
 * behind a script, its environment gets the variables that have lines written at once. */
bool buffering_prepare(struct program *program, const struct jobspec *jobspec);

/* Sets those of Open MPI in `env`. */
void buffering_by_line(const struct program *program, struct strings *env);
