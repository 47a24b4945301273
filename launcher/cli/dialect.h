/* To add an option or a variable, add a row to a table in the dialect_*.c of its launcher.
 * parser.h describes the rows. pinrun accepts all dialects at once, under each of its names. */
#pragma once

#include "launcher/cli/setters.h"

extern const struct dialect dialect_pin, dialect_sweep, dialect_openmpi, dialect_mca, dialect_hydra,
    dialect_intel, dialect_mvapich, dialect_torch;

#define MCA(key) "OMPI_MCA_" key
extern const struct variable mca_keys[];

/* Fills LAYER_FILES, once the options that may name files have defined their variables. */
void mca_load_files(struct parser *p);

/* For the complete job: refuses options that conflict with --sweep or --autotune, or need them. */
int sweep_options_check(struct parser *p);

/* What to do instead of a setting that is refused. */
#define HINT_TOOL_FIRST "put the tool before the program, as with --tool '3:gdb --args' --pty=3"
#define HINT_USE_VARIABLES "give the settings with --mca or as variables"
#define HINT_OWN_LAUNCHER "run that launcher itself under 'pinctl run'"
#define HINT_NAME_HOSTS "name the hosts, in the order wanted, with -hosts"
#define HINT_NAME_CPUS "use --gpus-per-rank or --cpus-per-rank, or name the CPUs"
#define HINT_OUTPUT_FILES "use --tag-output, or -outfile-pattern for a file a rank"
#define HINT_GPUS "use --gpus-per-rank"
