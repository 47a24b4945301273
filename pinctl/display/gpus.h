/* The GPUs of a status. */
#pragma once

#include "libpin/sys/json.h"

enum { GPU_TIMEOUT_MS = 5000 }; /* for a driver's answer; waking a card takes seconds */

/* Whether a job that is past its start has claimed the card, and the driver says that nothing
 * runs on it. */
bool gpu_is_idle(json_object *status, json_object *gpu);

/* One of the jobs that have claimed the card, or NULL. */
json_object *gpu_job(json_object *status, json_object *gpu, size_t index);
