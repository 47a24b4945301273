/* Looks up an option in the dialects' tables, and prints --help from them. */
#pragma once

#include "launcher/cli/parser.h"

extern const struct dialect *const dialects[]; /* ends with NULL */

/* The option that a word such as "--np=4" names, with one dash or two; or NULL. */
const struct option *option_find(const char *word);

/* The same for the short forms that Open MPI takes: "--oversub" if only one option starts so, and
 * "-qd" for several of its options that Pin ignores. */
const struct option *option_find_abbreviated(const char *word);

/* Refuses a word that names no option, and suggests the nearest that does. */
int option_refuse_unknown(const char *word, struct pin_error *err);

void print_help(const char *name);
void print_version(const char *name);
