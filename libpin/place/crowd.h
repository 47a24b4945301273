/* Jobs that the node has too few cores for, and jobs that claim none. */
#ifndef PIN_PLACE_CROWD_H
#define PIN_PLACE_CROWD_H

#include "libpin/place/occupancy.h"
#include "libpin/place/rules.h"

/* Spreads the rules' ranks over their whole pools, free or not, and adds those to
 * placement->cpus. Warns or refuses, as the request says. */
int pin_place_crowd(const struct pin_node *node, const struct pin_rules *rules,
                    enum pin_crowding crowding, struct pin_placement *placement,
                    struct pin_error *err);

int pin_place_floating(const struct pin_node *node, const struct pin_rules *rules,
                       const struct pin_occupancy *occupancy, enum pin_crowding crowding,
                       struct pin_placement *placement, struct pin_error *err);

#endif
