/* The command line, and any configuration file, cut into segments. Nothing is applied yet. */
#ifndef PINRUN_CLI_COMMAND_H
#define PINRUN_CLI_COMMAND_H

#include "launcher/cli/parser.h"

/* An option as it was typed. Its texts belong to argv or to the command. */
struct use {
    const struct option *option;
    const char *spelling; /* may go on with "=VALUE" */
    const char *value;
    const char *second;
    const char *file; /* the configuration file that it stands in, or NULL */
    size_t line;
};

struct uses {
    struct use *items;
    size_t count;
};

struct clause {
    struct uses uses;
    struct strings argv;
};

struct command {
    struct uses common; /* from around a configuration file's segments, for all of them */
    struct clause *clauses;
    size_t nclauses; /* at least one */
    const char *file;
    char *defaults; /* the path of the file of default options */
    struct strings texts;
};

/* Returns 0; 1 after printing the help or the version; or -1. The caller clears *command. */
int command_read(struct command *command, const struct parser *p, char *const words[]);
void command_clear(struct command *command);

/* Applies the uses whose scope is in `scopes`, a set of SCOPE() bits, and which are as `early`. */
#define SCOPE(scope) (1U << (scope))
int command_apply(const struct uses *uses, unsigned scopes, bool early, struct parser *p);

#endif
