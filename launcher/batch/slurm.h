/* Slurm: what slurm.c and the other slurm_*.c files share. */
#pragma once

#include "launcher/batch/system.h"

extern const struct batch_starter slurm_starter;

/* Whether the job's GPUs were asked for by the job or by the task, and not by the host. */
bool slurm_gpus_are_counted_across_hosts(const struct strings *env);

/* As batch_bind_gpus(). */
void slurm_bind_gpus(struct strings *env, const struct strings *typed,
                     const struct batch_rank *rank);
