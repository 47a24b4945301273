/* From a scan of /proc to the processes that matter, and who started them. */
#ifndef PINCTL_DOCTOR_SUSPECTS_H
#define PINCTL_DOCTOR_SUSPECTS_H

#include "libpin/sys/procscan.h"
#include "pinctl/doctor/sample.h"

/* Adds the processes that ran between the last two scans, and those of Pin's jobs. The sample must
 * have the daemon's books. */
int suspects_gather(struct sample *sample, const struct pin_procscan *scan, struct pin_error *err);

/* Gives the suspects their busy threads as of the last scan, and takes the cores that pinned
 * threads occupy out of sample->vacant. */
int suspects_weigh(struct sample *sample, const struct pin_procscan *scan, struct pin_error *err);

/* A quick test: without two busy threads whose masks overlap, nothing is stacked. */
bool suspects_may_be_stacked(const struct pin_procscan *scan);

#endif
