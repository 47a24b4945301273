/* What Open MPI calls runtime options: how ranks are started, and what happens when one fails. */
#ifndef PINRUN_CLI_RUNTIME_H
#define PINRUN_CLI_RUNTIME_H

#include "launcher/cli/parser.h"

setter set_runtime_options; /* the list of --runtime-options */
setter set_status_is_fatal, set_exec_agent, set_dry_run;

/* Refuses a list with a signal that pinrun does not pass on. */
setter check_forwarded_signals;

#endif
