/* The weight of favoured ranks that leaves a tenth of a fully claimed machine to everything else.
 * A weight counts against those of all other busy cgroups, autogroups and processes, which cannot
 * be read, so it is corrected by what they have really had. */
#pragma once

#include "libpin/sys/base.h"

/* Not more, since the kernel has threads that can run only on the job's CPUs. */
enum { FULL_WEIGHT = 100 };

struct tenth {
    double weight; /* for each CPU, in multiples of the usual one; 0 while a core is unclaimed */
    int64_t used;  /* nanoseconds that favoured ranks have run since `when`; added by the caller */
    int64_t when, stolen;
};

void tenth_update(struct tenth *tenth, int ncpus, int64_t now);
