/* Following the claim while the job runs: telling pind what the ranks use, hearing when they are to
 * move or have come to share, and claiming late if the job started without a daemon. */
#pragma once

#include "launcher/agent/watch/use_watch.h"

struct follow {
    struct cores *cores;
    const pid_t *pids;    /* by local rank; 0 once it has ended */
    event_handler *moved; /* also called after a late claim */
    void *context;

    struct moves moves;
    struct use_watch use;
    struct event *next; /* the next time to ask */
    int64_t retry_ms;
    bool has_report; /* that pind has yet to get */
};

/* Takes any move that pind has made since the grant. For just before the ranks start. */
void follow_catch_up(struct cores *cores);

/* Set the fields above the gap, and zero the rest. */
void follow_start(struct follow *follow);
void follow_stop(struct follow *follow); /* also of a zeroed one */

/* For a claim that never moves: hears pind's news if there is any, and warns if the cores are now
 * shared. Fails if pind is gone. */
int follow_refresh(struct cores *cores);
