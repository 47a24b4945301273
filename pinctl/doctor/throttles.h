/* The CPU quotas that the suspects run under. */
#ifndef PINCTL_DOCTOR_THROTTLES_H
#define PINCTL_DOCTOR_THROTTLES_H

#include "pinctl/doctor/sample.h"

/* Lists each cgroup with a quota that holds a suspect, and starts counting its periods. */
int throttles_begin(struct sample *sample, struct pin_error *err);

/* Leaves in each the periods since then, and in how many it was throttled. */
void throttles_end(struct sample *sample);

#endif
