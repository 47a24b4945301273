/* What one claim has held and used so far: that of a host's ranks, or of a sweep's worker. */
#pragma once

#include "libpin/sys/json.h"

enum tally_figure {
    TALLY_CORES, /* the most at a time */
    TALLY_GPUS,
    TALLY_CORE_MS,
    TALLY_GPU_MS,
    TALLY_CPU_MS,
    TALLY_GPU_BUSY_MS,
    TALLY_PEAK_BYTES,
    TALLY_FIGURES
};

struct tally {
    int64_t figures[TALLY_FIGURES];
    bool is_nested;   /* it is cut from another job's, which counts it too */
    bool knows_gpus;  /* their drivers have told how busy they are */
    bool is_complete; /* the claim has ended */
};

/* The body of a FRAME_TALLY, which also has the claim's "cpus". Those may be NULL. */
json_object *tally_to_json(const struct tally *tally, hwloc_const_bitmap_t cpus);
struct tally tally_from_json(json_object *json);
