/* The options and files that give Open MPI's MCA parameters. */
#ifndef PINRUN_CLI_MCA_H
#define PINRUN_CLI_MCA_H

#include "launcher/cli/parser.h"

/* Fills LAYER_FILES, once the options that may name files have defined their variables. */
void mca_load_files(struct parser *p);

#endif
