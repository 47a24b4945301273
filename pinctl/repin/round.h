/* One round of repin: move the stacked processes of a sample, and say what moved. */
#pragma once

#include "pinctl/sample/sample.h"

/* What the user asked for. */
struct repin_options {
    bool dry_run;
    bool watch; /* rounds repeat, so say nothing of the processes that stay */
    struct named_process {
        pid_t pid;
        int64_t started;
    } * named; /* only these, whatever started them; if there are none, other launchers' ranks */
    size_t nnamed;
    void (*warn)(const char *format, ...) PIN_PRINTF(1, 2);
};

/* Returns how many of the wanted processes stay stacked, or -1. With `watch`, a failed move is an
 * error, so that the caller can print it just once. */
int repin_round(struct sample *sample, const struct repin_options *options, struct pin_error *err);
