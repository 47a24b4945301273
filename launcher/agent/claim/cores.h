/* The agent's requests to pind: what this host was given, and the claim on it. */
#pragma once

#include "launcher/agent/setup/env.h"
#include "launcher/agent/setup/part.h"
#include "libpin/client/ask.h"

struct cores {
    const struct uplink *up;
    const struct jobspec *jobspec;
    struct event_base *base;
    struct pin_ask ask;
    const struct part *part; /* once it is claimed for */
    size_t attempt;
    struct event *granted;   /* set by the owner; made active when `is_ready` is set */
    struct event *changed;   /* while it waits, or may yet be shared */
    struct pin_error absent; /* why the job runs unpinned, if it does */
    bool is_wanted;          /* from cores_claim() to cores_release() */
    bool is_ready;           /* granted, or free to run unpinned */
    bool has_waited;         /* and has said so */
};

void cores_init(struct cores *cores, struct event_base *base, const struct jobspec *jobspec,
                const struct uplink *up);

/* Each answers one of the head's frames. */
void cores_preview(struct cores *cores, struct part *part, const struct frame *frame);
void cores_claim(struct cores *cores, struct part *part, const struct frame *frame);
void cores_release(struct cores *cores);

/* After cores_release(), so that the part can be freed. */
void cores_forget_part(struct cores *cores);

/* Confines a request to the CPUs and the memory that this process may use, unless it is already. */
void cores_add_what_was_given(struct pin_request *request);

/* Sends FRAME_GRANTED. */
void cores_report_grant(const struct cores *cores);

/* While it is paused, a claim whose ranks have not started keeps its place but holds no cores. */
void cores_pause(struct cores *cores, bool paused);

/* NULL if the job runs unpinned. */
const struct pin_placement *cores_placement(const struct cores *cores);

/* The same, but NULL too if the ranks float over cores that they have not claimed. */
const struct pin_placement *cores_claimed(const struct cores *cores);

/* The same, but NULL too on a pretend machine, where nothing is bound. */
const struct pin_placement *cores_binding(const struct cores *cores);

/* Warns of whatever the job did not get. Returns who its ranks will compete with. */
enum contention cores_warn(const struct cores *cores);
