/* The settings that make up the ranks' environment. */
#ifndef PINRUN_CLI_ENVIRONMENT_H
#define PINRUN_CLI_ENVIRONMENT_H

#include "launcher/cli/parser.h"

/* These take NAME=VALUE, or a name and p->second. */
setter define_for_job, define_for_segment;

/* Open MPI's -x: NAME=VALUE, or a pattern for inherited variables. */
int export_variable(struct parser *p, enum layer layer, const char *word);

/* These take names with commas between them. */
setter pass_to_job, pass_to_segment, withhold_from_job, withhold_from_segment;

/* Adds to a variable that holds a list, such as PATH, for the whole job. */
enum list_end { AT_FRONT, AT_BACK };
void extend_variable(struct parser *p, const char *name, enum list_end end, char separator,
                     const char *item);

/* Gives p->segment its variables, once all its settings have been read. */
void environment_fill(const struct parser *p);

#endif
