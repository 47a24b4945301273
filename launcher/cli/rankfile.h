/* Reads Open MPI's rank files: "rank 0=a slot=1:0-1". */
#pragma once

#include "launcher/job/hostlist.h"

/* Fills job->locations, whose hosts are indexes in known->names. "+nN" counts the distinct hosts of
 * job->entries. `physical` makes the numbers the operating system's. */
int rankfile_read(struct job *job, struct host_names *known, const char *path, bool physical,
                  struct pin_error *err);
