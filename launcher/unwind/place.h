/* A thread's place: its stack as the user thinks of it. What libraries do below a call is left
 * out, so ranks that spin in one MPI call have the same place. */
#pragma once

#include "launcher/unwind/backtrace.h"
#include "launcher/util/alloc.h"

struct place {
    struct strings frames; /* the innermost first */
    int line; /* if the innermost is the user's and runs: its line, which its text then lacks */
    bool has_lines, has_program, has_mpi;
};

/* With `is_full`, nothing is left out. */
struct place place_of(const struct backtrace *backtrace, bool is_full);

/* The same, without the handlers that have run since the first signal. */
struct place place_of_crash(const struct backtrace *backtrace);
