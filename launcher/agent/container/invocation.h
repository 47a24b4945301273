/* The command line of a container runtime. Patterns are extended ones of fnmatch(). */
#pragma once

#include "launcher/util/alloc.h"

struct runtime {
    const char *programs, *verbs; /* patterns */
    const char *long_with_value;  /* a pattern for the options that take the next word */
    const char *short_with_value; /* letters */
};

/* "[PREFIX ...] PROGRAM [GLOBAL ...] VERB [OPTION ...] IMAGE ..." */
struct invocation {
    char *const *words;
    size_t program, first_option, image;
    struct strings globals, options; /* as NAME=VALUE without dashes; a switch is "true" */
};

/* False if `argv` starts no container of that runtime. The caller clears it in either case. */
bool invocation_parse(struct invocation *command, const struct runtime *runtime,
                      const struct strings *argv);
void invocation_clear(struct invocation *command);

/* The last value of the options with these names, such as "p|publish"; or NULL. */
const char *options_get(const struct strings *options, const char *names);

/* Whether one of them is given, and not switched off. */
bool options_have(const struct strings *options, const char *names);
