/* --torch: what torchrun gives the ranks of a PyTorch job. */
#pragma once

#include "launcher/agent/setup/part.h"
#include "launcher/job/layout.h"

/* If rank 0 runs here, reserves a port for it until this process ends, and tells the head. */
void torch_offer_rendezvous(const struct part *part, bool alone, const struct uplink *up);

/* `domain` is NULL if the rank runs unpinned. */
void torch_set_rank(struct strings *env, const struct part *part, const struct layout *layout,
                    size_t local_rank, const struct pin_domain *domain);
