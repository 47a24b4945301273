/* From a thread's registers to the addresses of its calls. */
#pragma once

#include "launcher/unwind/objects.h"
#include "libpin/sys/json.h"

struct stack_frame {
    const struct mapping *mapping; /* NULL for code that is in no file */
    uint64_t address;              /* within the instruction that runs, or that made the call */
    bool was_interrupted;          /* by the tracer or a signal; else it waits for a call */
};

struct backtrace {
    struct stack_frame *frames; /* the innermost first */
    size_t count;
};

/* One for each of the request's `threads`, of which those without registers get an empty one. */
struct backtrace *backtraces_unwind(const struct address_space *space, json_object *threads);

/* The function of another object that the frame has called, or 0 if that cannot be told. It has no
 * frame if it ended by jumping to another, as MPI_Finalize often does. */
uint64_t stack_frame_callee(const struct stack_frame *frame);
