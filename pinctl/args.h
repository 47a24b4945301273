/* Reading a command's options, and printing errors. */
#pragma once

#include "libpin/sys/base.h"

enum { CTL_EXIT_REFUSED = 1, CTL_EXIT_USAGE = 2 };

struct ctl_option {
    const char *name; /* with its dashes */
    bool takes_value;
    bool may_take_value; /* a flag that can be followed by "=" and a value */
    bool is_list;        /* so a second one must not silently replace the first */
    const char *value;   /* NULL until the option is given; a flag's is its whole word */
};

/* Reads options up to "--" or the first other word. The words after them go to *operands, and are
 * an error if that is NULL. Returns 0, or CTL_EXIT_USAGE after a message. */
int ctl_parse(char **args, struct ctl_option options[], size_t noptions, char ***operands);

/* The value of a word of digits, or -1 if it is anything else or more than `most`. */
int64_t ctl_number(const char *word, int64_t most);

/* Prints one line on stderr. */
void ctl_say(const char *format, ...) PIN_PRINTF(1, 2);

/* These do so too, and return the matching exit status. */
int ctl_usage(const char *format, ...) PIN_PRINTF(1, 2);
int ctl_refuse(const struct pin_error *err);
