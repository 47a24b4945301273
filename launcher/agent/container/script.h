/* The commands of a shell script that a rank runs, as far as they can be told without running it.
 */
#pragma once

#include "launcher/agent/setup/part.h"

/* The lines of the rank's script, or of its shell's -c; none unless it names a container
 * runtime. The caller clears the list. */
struct strings script_lines(const struct program *program);

/* The words of a line from the first that names one of `programs`, a pattern; or none. */
struct strings script_command(const char *line, const char *programs);
