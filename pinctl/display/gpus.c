#include "pinctl/display/gpus.h"

#include <string.h>

enum { STARTING_SECONDS = 5 };

json_object *gpu_job(json_object *status, json_object *gpu, size_t index)
{
    const char *id = json_object_get_string(pin_get_item(gpu, "jobs", index));
    for (size_t i = 0; id && i < pin_get_length(status, "jobs", NULL); i++) {
        json_object *job = pin_get_item(status, "jobs", i);
        if (strcmp(pin_get_text(job, "job", NULL), id) == 0)
            return job;
    }
    return NULL;
}

bool gpu_is_idle(json_object *status, json_object *gpu)
{
    size_t njobs = pin_get_length(gpu, "jobs", NULL);
    for (size_t i = 0; i < njobs; i++) {
        if (pin_get_int(gpu_job(status, gpu, i), "seconds", INT64_MAX, NULL) < STARTING_SECONDS)
            return false;
    }
    const char *figure = pin_get(gpu, "busy_percent") ? "busy_percent" : "processes";
    return njobs > 0 && pin_get(gpu, figure) && pin_get_int(gpu, figure, INT64_MAX, NULL) == 0;
}
