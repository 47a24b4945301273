/* The ranks whose CPUs the user named. */
#ifndef PIN_PLACE_NAMED_H
#define PIN_PLACE_NAMED_H

#include "libpin/place/node.h"
#include "libpin/place/placement.h"

/* Fills their domains, free or not, and adds their cores to placement->cpus. */
int pin_place_named(const struct pin_node *node, const struct pin_request *request,
                    struct pin_placement *placement, struct pin_error *err);

#endif
