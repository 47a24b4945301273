/* A process beside the rank that has a terminal. That rank's processes are in no one group that the
 * kill socket could name, so the guard kills them if the agent dies.
 *
 * For a pty it also leads the session, which no batch system knows of. There it outlives the batch
 * job's last signal, and ends what that has missed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define GUARD_OPTION "--guard"

struct guard {
    const char *job; /* the rank's PIN_JOB */
    int terminal;    /* borrowed */
    pid_t head;      /* whose terminal that is; 0 for a pty, which gets a session of its own */

    pid_t pid;  /* 0 unless it runs */
    int socket; /* whose end tells it that the agent has died; for group_signals_ask() too */
};

/* Set the fields above the gap. Starts the guard, and in its session another child of this process,
 * which runs `rank` as after vfork(). Returns that child's pid, or -1. */
pid_t guard_start(struct guard *guard, int (*rank)(void *), void *context);

/* Ends the guard and its child, and nothing else. */
void guard_dismiss(struct guard *guard);

/* `pinrun --guard JOB RANK_PID HEAD_PID` */
int guard_main(char **args);
