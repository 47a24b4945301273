/* The ways in which ranks get their CPUs. place.c chooses among them. */
#pragma once

#include "libpin/place/occupancy.h"
#include "libpin/place/pick.h"
#include "libpin/place/placement.h"
#include "libpin/place/rules.h"
#include "libpin/place/view.h"

/* Fills their domains, free or not, and adds their cores to placement->cpus. */
int pin_place_named(const struct pin_view *view, const struct pin_request *request,
                    struct pin_placement *placement, struct pin_error *err);

/* Gives every rank of the rules a domain of its own, away from the cores in placement->cpus.
 * Returns 1 if they fit, 0 (changing nothing) if not, and -1 if memory ran out. */
int pin_place_free(const struct pin_view *view, const struct pin_rules *rules,
                   const struct pin_occupancy *occupancy, const struct pin_free_gpus *gpus,
                   struct pin_placement *placement);

/* Spreads the rules' ranks over their whole pools, free or not, and adds those to
 * placement->cpus. Warns or refuses, as the request says. */
int pin_place_oversubscribed(const struct pin_view *view, const struct pin_rules *rules,
                             enum pin_crowding crowding, struct pin_placement *placement,
                             struct pin_error *err);

int pin_place_floating(const struct pin_view *view, const struct pin_rules *rules,
                       const struct pin_occupancy *occupancy, enum pin_crowding crowding,
                       struct pin_placement *placement, struct pin_error *err);
