/* A node's status in Prometheus's text format. */
#ifndef PINCTL_METRICS_H
#define PINCTL_METRICS_H

#include "libpin/sys/json.h"

/* Prints nothing if it fails. *err must hold no failure yet. */
int metrics_print(json_object *status, struct pin_error *err);

#endif
