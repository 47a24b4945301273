/* The dialects, each in a file of its own. One grammar takes all their options at once. */
#ifndef PINRUN_CLI_DIALECT_H
#define PINRUN_CLI_DIALECT_H

#include "launcher/cli/parser.h"

extern const struct dialect dialect_pin, dialect_sweep, dialect_openmpi, dialect_mca, dialect_hydra,
    dialect_intel, dialect_mvapich;

#define HINT_TOOL_FIRST "put the tool before the program, as in: -n 2 gdb -batch -ex run ./program"
#define HINT_USE_VARIABLES "give the settings with --mca or as variables"
#define HINT_OWN_LAUNCHER "run that launcher itself under 'pinctl run'"
#define HINT_NAME_HOSTS "name the hosts, in the order wanted, with -hosts"
#define HINT_OUTPUT_FILES "use --tag-output, or -outfile-pattern for a file a rank"
#define HINT_GPUS "use --gpus-per-rank"

#endif
