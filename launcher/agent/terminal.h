/* The terminal of the rank that --pty names; head/terminal.h has the two kinds. */
#pragma once

#include "launcher/agent/io/guard.h"
#include "launcher/agent/io/streams.h"
#include "launcher/agent/setup/exec.h"

struct rank_terminal {
    const struct uplink *up;
    json_object *offer; /* the head's description */
    int rank;
    pid_t pid;   /* of that rank; 0 unless it is running */
    pid_t group; /* the head's, which the rank joins; 0 with a pty */
    struct guard guard;
    bool is_guard_silent; /* once, so a late answer would be taken for the next */
    bool is_suspended;    /* by the head, which then needs no word of a stop */

    struct event_base *base;
    struct event *writable; /* on the pty's master; or NULL */
    struct evbuffer *keys;  /* that wait for room there */
};

/* For the head's own agent, before it leaves the standard streams that it has inherited. */
void rank_terminal_keep_streams(void);

/* NULL unless the layout offers a terminal to a rank of this host. */
struct rank_terminal *rank_terminal_create(struct event_base *base, json_object *layout,
                                           const struct jobspec *jobspec, const struct uplink *up);

/* Gives `exec` its guard, and those of its streams that are to be the terminal. */
int rank_terminal_connect(struct rank_terminal *terminal, struct streams *streams,
                          struct exec *exec);

/* Takes FRAME_KEYS and FRAME_RESIZE. Accepts NULL. */
void rank_terminal_receive(struct rank_terminal *terminal, const struct frame *frame);

/* As to the rank's process group, but sparing the head and whatever else of the user's is in it,
 * and those who have just got the signal along with the head. */
void rank_terminal_signal(struct rank_terminal *terminal, pid_t group, int signal);

/* Whether the head has got this signal along with the rank, and has yet to pass it on. */
bool rank_terminal_expects(struct rank_terminal *terminal, int signal);

/* Whether a process of the rank's group has the head's terminal as its output. Accepts NULL. */
bool rank_terminal_has_writer(const struct rank_terminal *terminal, pid_t pid);

void rank_terminal_on_stop(const struct rank_terminal *terminal);
void rank_terminal_on_exit(struct rank_terminal *terminal, int status);

/* Whether what the rank leaves running would be lost to the batch job that it belongs to. */
bool rank_terminal_hides_leftovers(const struct rank_terminal *terminal);

/* Leaves the user's terminal as it was found, for a head that has died. */
void rank_terminal_restore(const struct rank_terminal *terminal);

void rank_terminal_close(struct rank_terminal *terminal);
