/* Settings that several dialects have, each under names of its own. */
#ifndef PINRUN_CLI_COMMON_H
#define PINRUN_CLI_COMMON_H

#include "launcher/cli/parser.h"

setter set_ranks_per_host, set_width, set_gpus, set_excluded, set_crowding;
setter set_timeout, set_pinning, set_report, set_interface;
setter set_default_hostfile, set_default_hosts, set_nolocal;
setter set_going_on; /* whether the other ranks do, however one fails */
setter set_directory, set_path;

/* These fill a field of job->output with one of the patterns of launcher/head/redirect.h. */
int set_pattern(struct parser *p, char **field, const char *pattern);
int set_file_pattern(struct parser *p, char **field, const char *pattern);

#endif
