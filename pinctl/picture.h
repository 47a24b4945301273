/* One node's status for people: a summary, the cores, then jobs, foreign load and waiters. */
#ifndef PINCTL_PICTURE_H
#define PINCTL_PICTURE_H

#include "libpin/sys/json.h"
#include "pinctl/screen.h"

/* Depends on nothing but its arguments. *err must hold no failure yet. */
int picture_draw(struct screen *screen, json_object *status, struct pin_error *err);

#endif
