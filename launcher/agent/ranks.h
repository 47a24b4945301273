/* This host's ranks, from their start to the last thing that they leave behind. */
#ifndef PINRUN_AGENT_RANKS_H
#define PINRUN_AGENT_RANKS_H

#include "launcher/agent/conduct.h"
#include "launcher/agent/cores.h"
#include "launcher/agent/memory.h"
#include "launcher/agent/meter.h"
#include "launcher/agent/streams.h"
#include "launcher/agent/verdict.h"
#include "launcher/agent/wireup.h"
#include "launcher/reach/tree.h"

struct ranks {
    struct event_base *base;
    const struct uplink *up;
    const struct tree *tree;
    struct part *part;
    struct cores *cores;

    struct layout layout;
    size_t share;
    char *folder;
    bool launched;
    bool present; /* between the launch and the clearing away */
    struct streams *streams;
    struct wireup *wireup; /* NULL with --no-wireup */
    struct conduct conduct;
    struct verdict verdict;
    struct memory memory;
    struct meter *meter; /* NULL without --report */
    struct event *linger;

    pid_t *pids; /* by local rank; 0 unless it is running */
    size_t nrunning;
    pid_t *groups; /* by local rank: a group that outlived its leader while winding down, or 0 */
    enum { RANKS_WORKING, RANKS_WINDING_DOWN, RANKS_KILLED } phase;
    size_t sent_at_end; /* bytes of output, when the last rank ended */
};

/* Set the fields above the first gap, and zero the rest. Ends with FRAME_DONE, however it goes. */
void ranks_launch(struct ranks *ranks, json_object *layout);

/* Takes the head's frames from then on. */
void ranks_obey(struct ranks *ranks, const struct frame *frame);

void ranks_signal(struct ranks *ranks, int signal);

/* Kills whatever still runs, removes the job's files, and only then lets go of the cores. */
void ranks_clear_away(struct ranks *ranks);

#endif
