/* The cores that were taken out of use, and why. They are stored in a way that outlives a crash
 * of the machine. */
#pragma once

#include "libpin/sys/json.h"
#include "libpin/topo/topo.h"

#define DRAINS_FILE "drains.json"

struct drains {
    const struct pin_topo *topo;
    int dir;
    const char *folder;  /* of the record, from `dir`; made when it is first needed */
    json_object *list;   /* of {"cpus", "reason", "since": the time of day}, with no CPU twice */
    hwloc_bitmap_t cpus; /* all of them, as whole cores */
};

/* Borrows its arguments. The caller clears *drains whatever the result. */
int drains_load(struct drains *drains, const struct pin_topo *topo, int dir, const char *folder,
                struct pin_error *err);
void drains_clear(struct drains *drains);

/* Switches to a topology whose cores may have more hardware threads. A failure changes nothing. */
int drains_refit(struct drains *drains, const struct pin_topo *topo, struct pin_error *err);

/* These widen `cpus` to whole cores, and change nothing unless they can store it. A core that is
 * drained again keeps its old reason if the new one is empty. */
int drains_add(struct drains *drains, hwloc_bitmap_t cpus, const char *reason,
               struct pin_error *err);
int drains_remove(struct drains *drains, hwloc_bitmap_t cpus, struct pin_error *err);

/* "drained CPUs 2-3 (fan failed)" for those among `cpus` (NULL: all), or "" if there are none. */
struct drains_note {
    char text[112];
};
struct drains_note drains_describe(const struct drains *drains, hwloc_const_bitmap_t cpus);
