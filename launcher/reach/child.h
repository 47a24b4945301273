/* Children that work for the launcher: remote shells and the batch system's clients. */
#pragma once

#include "launcher/util/loop.h"

/* As fork(), but the child has these standard streams (-1: /dev/null) and no other descriptor, and
 * dies with the caller. It is in a group of its own, so that Ctrl-C goes through the head instead
 * of cutting a link. All its signals are blocked. Returns -1 if fork() does. */
pid_t child_fork(int in, int out, int errors);

/* In such a child: runs a program, or else says "cannot run" on stderr. */
void child_exec(char **argv, char **envp) __attribute__((noreturn));

/* Both of the above. */
pid_t child_run(char **argv, char **envp, int in, int out, int errors);

/* Adds to `text` what has come on one of its pipes, and returns whether anything has. Of the older
 * text it keeps only the end. At the end of file it closes the event, which may then be NULL. */
bool child_read(struct event **pipe, struct evbuffer *text);

/* Waits until it exits or `deadline` comes, and discards its stderr meanwhile. */
void child_await(pid_t pid, struct event **errors, int64_t deadline);

/* Signals its group. Returns false if it has been reaped. */
bool child_signal(pid_t pid, int signal);

/* Kills its group and reaps it, unless it has been reaped. Returns its wait status, or -1. */
int child_end(pid_t pid);
