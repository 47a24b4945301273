/* `pind --gpu-use`: asks the GPUs' drivers, prints what they say as JSON, and exits. Clients run it
 * as their own user, and the daemon never does; libpin/client/gpu_look.h says why. */
#pragma once

#include "libpin/sys/json.h"

/* Returns the exit status. */
int gpu_use_main(void);

/* Each appends its vendor's cards to the array, which is NULL once memory has run out. */
void gpu_use_nvidia(json_object **cards, struct pin_error *problem);
void gpu_use_amd(json_object **cards);

/* Appends a process that has a compute context, unless it is there already or only serves a display
 * or other processes. */
void gpu_use_add_holder(json_object **holders, pid_t pid);
