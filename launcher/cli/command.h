/* Splits the command line, and any configuration file, into segments and their options. */
#pragma once

#include "launcher/cli/parser.h"

/* An option as it was given. Its texts belong to argv or to the command. */
struct given_option {
    const struct option *option;
    const char *spelling; /* may go on with "=VALUE" */
    const char *value;
    const char *second;
    const char *file; /* the configuration file that it is in, or NULL */
    size_t line;
};

struct given_options {
    struct given_option *items;
    size_t count;
};

struct command_segment {
    struct given_options options;
    struct strings argv;
};

struct command {
    struct given_options common; /* for all segments: from files, or typed beside -configfile */
    struct command_segment *segments;
    size_t nsegments; /* at least one */
    const char *file; /* of -configfile, or NULL */
    bool drops_defaults;
    char *defaults; /* the path of the file of default options, or NULL */
    struct strings texts;
};

/* Returns 0; 1 after printing the help or the version; or -1. The caller clears *command. */
int command_read(struct command *command, const struct parser *p, char *const words[]);
/* The option just before the first program, if "=" might be missing between the two; or NULL. */
const char *command_bare_option(const struct command *command);

void command_clear(struct command *command);

/* If Hydra's file of default options applies, reads the same words again after those options. */
int command_add_defaults(struct command *command, const struct parser *p, char *const words[]);

/* The last option of this name that the segment gets, or NULL. */
const struct given_option *command_option(const struct command *command, size_t segment,
                                          const char *name);
bool command_has(const struct command *command, const char *name); /* in any segment */

/* The path of the segment's program on this host, or NULL. The caller frees it. */
char *command_program(const struct command *command, size_t segment, const struct parser *p);

/* Applies the options whose scope is in `scopes`, a set of SCOPE() bits, and whose `early` matches.
 */
#define SCOPE(scope) (1U << (scope))
int command_apply(const struct given_options *options, unsigned scopes, bool early,
                  struct parser *p);
