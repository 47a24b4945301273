/* Completing the daemon's status with what the GPUs' drivers know. */
#pragma once

#include "libpin/sys/json.h"

/* Adds each card's figures and foreign processes or, if the drivers do not tell in time,
 * "gpus_note". Does nothing on a host without GPUs. Fails only if memory or descriptors ran out. */
int pin_status_add_gpu_use(json_object *status, int timeout_ms, struct pin_error *err);
