#include "launcher/job/tally.h"

#include "launcher/util/alloc.h"

/* Those of all hosts are added up. */
#define MAX_FIGURE (INT64_MAX >> 17)

static const char *const keys[TALLY_FIGURES] = {
    [TALLY_CORES] = "cores",           [TALLY_GPUS] = "gpus",
    [TALLY_CORE_MS] = "core_ms",       [TALLY_GPU_MS] = "gpu_ms",
    [TALLY_CPU_MS] = "cpu_ms",         [TALLY_GPU_BUSY_MS] = "gpu_busy_ms",
    [TALLY_PEAK_BYTES] = "peak_bytes",
};

json_object *tally_to_json(const struct tally *tally, hwloc_const_bitmap_t cpus)
{
    json_object *json =
        PIN_OBJECT({"cpus", pin_json_set(cpus)}, {"nested", pin_json_bool(tally->is_nested)},
                   {"knows_gpus", pin_json_bool(tally->knows_gpus)},
                   {"complete", pin_json_bool(tally->is_complete)});
    for (size_t i = 0; i < TALLY_FIGURES; i++) {
        if (tally->figures[i] > 0)
            pin_json_put(&json, keys[i], pin_json_int(tally->figures[i]));
    }
    return must(json);
}

struct tally tally_from_json(json_object *json)
{
    struct tally tally = {.is_nested = pin_get_bool(json, "nested", NULL),
                          .knows_gpus = pin_get_bool(json, "knows_gpus", NULL),
                          .is_complete = pin_get_bool(json, "complete", NULL)};
    for (size_t i = 0; i < TALLY_FIGURES; i++)
        tally.figures[i] = pin_get_int(json, keys[i], MAX_FIGURE, NULL);
    return tally;
}
