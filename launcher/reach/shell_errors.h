/* Tells from a remote shell's stderr why it failed, and whether to try again. */
#pragma once

#include "launcher/util/loop.h"

/* A table of these ends with the symptom "", whose cure is also given when nothing was printed. */
struct cure {
    const char *symptom, *cure;
    bool is_temporary;
};

extern const struct cure login_cures[];

/* The first whose symptom is in the line. */
const struct cure *cure_for(const struct cure cures[], const char *line);

/* The line that gives the cause, for the caller to free, or NULL. Empties `errors`. */
char *cure_find_cause(const struct cure cures[], struct evbuffer *errors);
