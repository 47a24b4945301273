/* What the queue knows of a claim beyond its request. */
#pragma once

#include "libpin/sys/json.h"

struct turn {
    int64_t timeout; /* milliseconds after its start at which the job is ended, or 0 */
    bool paused;     /* its launcher is stopped, so it could not use its cores */
};

/* Reads the fields of a request or a record. */
void turn_read(struct turn *turn, json_object *json, struct pin_error *err);

/* The same for a waiter that asks again. Returns whether it is worth trying anew. */
bool turn_update(struct turn *turn, json_object *message);

void turn_put(const struct turn *turn, json_object **record);
