#include "launcher/job/usage.h"

#include <stdlib.h>

#include "launcher/job/job.h"

/* Figures are added up and turned into percentages. */
#define MAX_FIGURE (INT64_MAX >> 10)

static const char *const keys[USED_FIGURES] = {
    [USED_NCPUS] = "ncpus",
    [USED_THREADS] = "busy_threads",
    [USED_ELAPSED] = "elapsed_ms",
    [USED_USER] = "user_ms",
    [USED_SYSTEM] = "system_ms",
    [USED_WAITING] = "waiting_ms",
    [USED_INTERRUPTS] = "interrupt_ms",
    [USED_SWITCHES] = "involuntary_switches",
    [USED_FAULTS] = "major_faults",
    [USED_MEMORY] = "peak_bytes",
    [USED_MOVES] = "moves",
};

json_object *usage_to_json(const struct usage *usage)
{
    json_object *json =
        PIN_OBJECT({"rank", pin_json_int(usage->rank)}, {"host", pin_json_text(usage->host)},
                   {"cpus", pin_json_text(usage->cpus)});
    if (usage->world)
        pin_json_put(&json, "world", pin_json_int(usage->world));
    for (size_t i = 0; i < USED_FIGURES; i++)
        pin_json_put(&json, keys[i], pin_json_int(usage->figures[i]));
    if (usage->taken_by)
        pin_json_put(&json, "taken_by", json_object_get(usage->taken_by));
    return must(json);
}

struct usage usage_from_json(json_object *json)
{
    struct usage usage = {.world = (size_t)pin_get_int(json, "world", INT32_MAX, NULL),
                          .rank = (int)pin_get_int(json, "rank", JOB_MAX_RANKS, NULL),
                          .host = pin_make_printable(xstrdup(pin_get_text(json, "host", NULL))),
                          .cpus = pin_make_printable(xstrdup(pin_get_text(json, "cpus", NULL)))};
    for (size_t i = 0; i < USED_FIGURES; i++)
        usage.figures[i] = pin_get_int(json, keys[i], MAX_FIGURE, NULL);
    if (pin_get_length(json, "taken_by", NULL) > 0)
        usage.taken_by = json_object_get(pin_get(json, "taken_by"));
    return usage;
}

void usage_clear(struct usage *usage)
{
    free(usage->host);
    free(usage->cpus);
    json_object_put(usage->taken_by);
}
