/* The forms in which a status is shown. Before each call, *err must hold no failure. */
#pragma once

#include "pinctl/display/screen.h"
#include "pinctl/display/snapshot.h"

int display_host(struct screen *screen, json_object *status, struct pin_error *err);
int display_hosts(struct screen *screen, json_object *statuses, struct pin_error *err);
int display_json(json_object *json, struct pin_error *err);

/* A host of --hosts that has an "error". */
void display_unreachable(struct screen *screen, json_object *status);

void display_grid(struct screen *screen, const struct snapshot *snapshot);

/* Prints nothing if it fails. */
int display_metrics(json_object *status, struct pin_error *err);
