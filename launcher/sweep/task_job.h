/* A task that is a job of its own: a launch inside its slot's claim, with each rank on the CPUs
 * that pind chose for the slot. */
#ifndef PINRUN_SWEEP_TASK_JOB_H
#define PINRUN_SWEEP_TASK_JOB_H

#include "launcher/head/local.h"

/* Reads {brief, host, request, segments: one for each rank, placement: unless it runs unpinned}
 * from stdin. Returns the task's exit status. */
int task_job_run(agent_main_t *agent_main);

#endif
