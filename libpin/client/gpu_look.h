/* Asking the drivers who uses the GPUs.
 *
 * Each client asks for itself. The system daemon cannot, as its unit hides the devices, and it
 * should not load a vendor's library as root or wait for one. And what a client tells the daemon
 * counts for its own claim only, so a false report can harm nobody else.
 *
 * The work is done by a child, `pind --gpu-use`, since NVML can take seconds, hang or crash. */
#pragma once

#include "libpin/sys/json.h"

/* Zero is a look that does not run. */
struct pin_gpu_look {
    pid_t child;
    int fd; /* turns readable when there is more to do */
    int timeout_ms;
    int64_t deadline;
    char *text;
    size_t length;

    /* Once it has ended: {"gpus": [{"address", "holders", ...}], "problem"}. A card whose holders
     * are unknown is left out or lacks that field, and "problem" then says why. */
    json_object *result;
};

/* These return -1 only if memory or descriptors ran out. */
int pin_gpu_look_start(struct pin_gpu_look *look, int timeout_ms, struct pin_error *err);

/* Takes in what has come. With `waits`, it returns only when the look has ended. */
int pin_gpu_look_continue(struct pin_gpu_look *look, bool waits, struct pin_error *err);

void pin_gpu_look_clear(struct pin_gpu_look *look);

/* The item of the array in `key` that has this address, or NULL. */
json_object *pin_gpu_find(json_object *object, const char *key, const char *address);
