/* What every mode needs of one MPI_COMM_WORLD: its agents, its plan, and the agents' messages. */
#pragma once

#include "launcher/head/discovery.h"
#include "launcher/head/ending.h"
#include "launcher/head/spawn_hosts.h"

struct world {
    struct job *job;
    struct world_info info;
    struct local local;
    struct event_base *base;
    struct ending *ending;                                     /* of the whole job */
    void (*receive)(void *context, const struct frame *frame); /* gets every frame, parsed */
    void *context;

    json_object *jobspec; /* belongs to the tree */
    struct tree *tree;
    struct discovery discovery;
    struct spawn_hosts spawn_hosts;
    struct plan plan;
};

/* Set the fields above the gap, and zero the rest. Takes over the jobspec. */
void world_init(struct world *world, json_object *jobspec);

/* Tells a spawned world, before it discovers its hosts, of another world of the job. */
void world_note_other(struct world *world, const struct world *other);

/* Ends its agents. It must not be called from `receive`. */
void world_clear(struct world *world);

/* Call it with NULL, and then with every frame until it returns true: the plan is then final, and
 * its hosts have agents. If there can be no plan, it fails the job. */
bool world_discover(struct world *world, const struct frame *frame);

/* Whether the plan gives this host ranks. */
bool world_uses_host(const struct world *world, uint32_t host);

/* Tells a host its part of a job that has `nhosts`. */
void world_send_part(const struct world *world, const struct planned_part *part, size_t nhosts);

/* Sends a FRAME_PREVIEW or FRAME_WORKER_CLAIM. */
void world_ask_for_cores(const struct world *world, enum frame_type type, uint32_t host,
                         uint32_t arg, enum pin_when_full when_full);

/* Shows a note, a warning or a remote shell's words, and fails the job for a FRAME_FAILED. Ignores
 * other frames. */
void world_take_message(const struct world *world, const struct frame *frame);

/* Fails the job for a FRAME_LOST. */
void world_lose_host(const struct world *world, const struct frame *frame);
