/* From a sample to what is wrong. Pure; pin-troubleshooting(7) has the thresholds. */
#ifndef PINCTL_DOCTOR_JUDGE_H
#define PINCTL_DOCTOR_JUDGE_H

#include "pinctl/doctor/finding.h"

/* The array of findings, gravest first; NULL if memory ran out. */
json_object *judge(const struct sample *sample);

#endif
