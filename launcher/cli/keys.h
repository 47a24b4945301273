/* The MCA keys that Open MPI's launcher reads, as opposed to its library. */
#ifndef PINRUN_CLI_KEYS_H
#define PINRUN_CLI_KEYS_H

#include "launcher/cli/parser.h"

#define MCA(key) "OMPI_MCA_" key

/* In the spelling of release 4. The others are harmless, and listed in pin-switching(7). */
extern const struct variable mca_keys[];

/* Open MPI installs a default host file that names no host. */
setter set_optional_hostfile;

#endif
