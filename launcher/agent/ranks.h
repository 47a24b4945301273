/* This host's ranks: what they are started with, and what watches them. */
#pragma once

#include "launcher/agent/follow.h"
#include "launcher/agent/supervisor.h"
#include "launcher/agent/watch/cause.h"
#include "launcher/agent/watch/containers.h"
#include "launcher/agent/watch/counter.h"
#include "launcher/agent/watch/failures.h"
#include "launcher/agent/watch/memory.h"
#include "launcher/agent/watch/meter.h"
#include "launcher/agent/watch/threads.h"
#include "launcher/agent/wireup/wireup.h"
#include "launcher/batch/task_numbers.h"
#include "launcher/reach/tree.h"

struct ranks {
    struct event_base *base;
    const struct uplink *up;
    const struct tree *tree;
    struct part *part;
    struct cores *cores;

    struct layout layout;
    size_t node_id;
    char *folder;
    struct task_numbers task_numbers;
    bool launched;
    bool *ptys; /* by segment: whether its stdout is one */
    struct supervisor supervisor;
    struct wireup *wireup; /* NULL with --no-wireup */
    struct follow follow;
    struct thread_watch thread_watch;
    struct container_watch container_watch;
    struct failures failures;
    struct cause cause;
    struct memory memory;
    struct counter counter;
    struct meter *meter; /* NULL without --report */
};

/* Set the fields above the first gap, and zero the rest. Ends with FRAME_DONE, however it goes. */
void ranks_launch(struct ranks *ranks, json_object *layout);

/* Takes the head's frames from then on. */
void ranks_receive(struct ranks *ranks, const struct frame *frame);

/* Kills whatever still runs, removes the job's files, and only then lets go of the cores. */
void ranks_clean_up(struct ranks *ranks);
