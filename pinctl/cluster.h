/* Several nodes' status for people: a line for each, then their pictures. */
#ifndef PINCTL_CLUSTER_H
#define PINCTL_CLUSTER_H

#include "libpin/sys/json.h"
#include "pinctl/screen.h"

/* *err must hold no failure yet. */
int cluster_draw(struct screen *screen, json_object *census, struct pin_error *err);

#endif
