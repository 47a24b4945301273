/* From a request to spawn, to the description of a job like any other. */
#pragma once

#include "launcher/job/job.h"

/* `parent` is the segment of the rank that asks, and `first` the job on the command line. The
 * caller clears *job, whatever the result. */
int spawn_describe_job(struct job *job, json_object *request, const struct segment *parent,
                       const struct job *first, struct pin_error *err);
