/* All that descends from a rank. */
#pragma once

#include "launcher/util/alloc.h"
#include "libpin/sys/proc.h"

/* A helper is a child that does Pin's own work beside the ranks. Both accept 0 and -1. */
void proctree_add_helper(pid_t child);
void proctree_drop_helper(pid_t child);

/* This process's children, but for its helpers. The caller frees the list, which ends in 0. */
pid_t *proctree_children(void);

/* Kills and reaps a child, unless that has been reaped, and zeroes *child. Accepts 0 and -1. */
void proctree_end_child(pid_t *child);

bool proctree_is_stopped(pid_t pid);

/* Whether the process runs the same file as this one, under whatever name. */
bool proctree_is_pinrun(pid_t pid);

/* Whether the process was started with `job` as its PIN_JOB. */
bool proctree_is_of_job(pid_t pid, const char *job);

/* Whether the process, or a descendant, is blocked in a read of its stdin. */
bool proctree_waits_for_input(pid_t pid);

/* The one that it was started with. The caller clears it. */
struct strings proctree_environment(pid_t pid);

/* A process that a rank started, and that has fallen to the agent. */
struct orphan {
    pid_t pid;
    size_t local_rank;
};

/* `pids` is by local rank, 0 once it has ended; `job` is their PIN_JOB. The caller frees the list,
 * which ends in a pid of 0. */
struct orphan *proctree_orphans(const pid_t pids[], size_t nranks, const char *job);
