/* How busy a claim's GPUs are. Drivers tell only of the last moment, so it is sampled. */
#pragma once

#include "launcher/agent/claim/cores.h"
#include "libpin/client/gpu_look.h"

struct gpu_load {
    int64_t percent; /* of all its cards together, at the last look that told; or -1 */

    const struct cores *cores;
    int64_t began;
    struct pin_gpu_look look;
    struct event *next;
};

/* Does nothing for a claim without GPUs. */
void gpu_load_start(struct gpu_load *load, const struct cores *cores);
void gpu_load_stop(struct gpu_load *load);
