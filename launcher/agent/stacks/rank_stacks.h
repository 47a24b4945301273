/* The stacks of this host's ranks, or of a worker's task: when the head asks for them, and when
 * one crashes under --get-stack-traces. Like the supervisor, there is one in a process. */
#pragma once

#include "launcher/agent/claim/cores.h"

/* `pids` is the supervisor's. `task` is NULL, or points to the number of the worker's task. */
void rank_stacks_init(const struct cores *cores, const pid_t pids[], const size_t *task);

/* Takes a FRAME_GET_STACKS, and answers it later. */
void rank_stacks_answer(const struct frame *frame);

/* Tells the head where the worker's task is at its time limit, if it uses MPI or that was asked
 * for; and then starts the timer `then`. */
void rank_stacks_report_timeout(struct event *then);

/* Whether processes are to be started with exec->is_traced. Each is then to be followed at once. */
bool rank_stacks_are_followed(void);
void rank_stacks_follow(pid_t pid);

/* Before the ranks' processes are killed and waited for. */
void rank_stacks_stop(void);
