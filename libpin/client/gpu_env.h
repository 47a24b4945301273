/* The variables by which the GPUs' runtimes are shown some cards only. `env` is like `environ`. */
#pragma once

#include "libpin/place/request.h"

/* GPU numbers in the order in which a runtime is told to show them. */
struct pin_gpu_list {
    unsigned numbers[PIN_MAX_DEVICES];
    size_t count;
};

/* Appends up to `most` of `gpus`, which may be NULL, leaving out those that the list has. */
void pin_gpu_list_add(struct pin_gpu_list *list, hwloc_const_bitmap_t gpus, size_t most);

/* Sets the request's `gpus`, `allowed_gpus` and `counts_tiles` to what this host and `env` offer.
 * /dev, /proc and /sys are sought under `root`. The caller frees those fields, whatever the result.
 */
int pin_gpus_describe(const char *root, struct pin_request *request, char *const env[],
                      struct pin_error *err);

/* Is given NULL for a variable that has to be unset. Returns -1 if memory ran out. */
typedef int pin_gpu_setter(void *context, const char *name, const char *value);

/* Calls `set`, which may change `env`, for each variable that points a process at these GPUs. The
 * last one lists them. Returns -1 if memory ran out. */
int pin_gpus_export(enum pin_vendor vendor, const struct pin_gpu_list *gpus, char *const env[],
                    pin_gpu_setter *set, void *context);
