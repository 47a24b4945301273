/* The job's hosts: starting agents on those that are needed, learning what they are, and planning
 * the job on them. */
#pragma once

#include "launcher/head/local_agent.h"
#include "launcher/head/pick_hosts.h"
#include "launcher/job/plan.h"

struct known_host {
    enum { HOST_UNASKED, HOST_ASKED, HOST_ANSWERED } state;
    bool started;
    char *lost;          /* why it cannot be reached, or NULL */
    json_object *answer; /* to FRAME_SURVEY or FRAME_GET_STATUS, or NULL */
};

struct discovery {
    struct job *job;
    struct tree *tree;
    struct known_host *hosts; /* these three by host */
    struct host_facts *facts;
    char **orders; /* the host's place in the order of acquire_state.h; the same for two names of
                      one */
    size_t nunanswered;
    bool picks_among_asked; /* the caller surveys the hosts to pick from */
    bool picked;
    struct host_list offered; /* the job's entries before --pick-hosts */
};

void discovery_init(struct discovery *discovery, struct job *job, struct tree *tree,
                    const struct local *local);
void discovery_clear(struct discovery *discovery);

/* On those hosts of the plan, or of the job if that is NULL, that have none. */
void discovery_start_agents(struct discovery *discovery, const struct plan *plan);

/* Sends a FRAME_SURVEY or FRAME_GET_STATUS to every host. */
void discovery_ask_all(struct discovery *discovery, enum frame_type question);

/* Sends a FRAME_SURVEY to these. */
void discovery_survey(struct discovery *discovery, const size_t hosts[], size_t count);
struct pick_room discovery_count_room(const struct discovery *discovery);

/* Takes a FRAME_SURVEYED, FRAME_STATUS or FRAME_LOST. */
void discovery_receive(struct discovery *discovery, const struct frame *frame);

/* Returns 1 once *plan is final and its hosts have agents, 0 if it is to be called again when
 * `nunanswered` is back at zero, or -1. The caller clears *plan. */
int discovery_plan(struct discovery *discovery, struct plan *plan, struct pin_error *err);
