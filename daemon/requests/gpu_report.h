/* What a client reports of the GPUs that are in use outside Pin, and what it is told of them. */
#pragma once

#include "daemon/node/node.h"

/* Takes in the report in a request, if there is one. */
int gpu_report_read(struct claim *claim, struct node *node, json_object *message,
                    struct pin_error *err);

/* Tells a waiter to keep looking, and a granted claim with whom it shares. */
void gpu_report_answer(json_object **reply, const struct claim *claim);
