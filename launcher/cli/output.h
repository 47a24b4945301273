/* What Open MPI's options and keys say about output. */
#ifndef PINRUN_CLI_OUTPUT_H
#define PINRUN_CLI_OUTPUT_H

#include "launcher/cli/parser.h"

setter set_output, set_display; /* the lists of --output and --display */
setter set_output_folder, set_tagging;

#endif
