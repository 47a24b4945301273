/* Saying why a job has failed, after all that its ranks print, where an agent could tell. */
#pragma once

#include "launcher/head/output.h"
#include "launcher/job/plan.h"
#include "launcher/wire/frame.h"

/* Zero to begin with. */
struct causes {
    json_object **reports; /* by host, from its FRAME_DONE; agent/watch/cause.h has the fields */
    size_t nhosts;
    /* Only the first failure counts: when a rank dies, its peers report errors of the network. */
    bool has_failure;
    uint32_t first_host;
};

/* Takes a FRAME_FAILED, a FRAME_LOST or a FRAME_DONE. */
void causes_add(struct causes *causes, const struct job *job, const struct frame *frame);

/* Once all hosts are done. */
void causes_say(const struct causes *causes, const struct job *job, const struct plan *plan,
                struct output *output);

void causes_clear(struct causes *causes);
