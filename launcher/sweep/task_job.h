/* A task that is a job of its own: a launch inside its worker's claim, with each rank on the CPUs
 * that pind chose for the worker. */
#pragma once

#include "launcher/head/local_agent.h"

/* Reads {jobspec, host, request, segments: one for each rank, placement: unless it runs unpinned}
 * from stdin. Returns the task's exit status. */
int task_job_run(void);
