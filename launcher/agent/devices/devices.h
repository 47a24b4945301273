/* GPUs and InfiniBand cards: which a job may ask for, and the variables that give a rank its own.
 */
#pragma once

#include "launcher/util/alloc.h"
#include "libpin/place/place.h"

/* Adds to a request, whose groups are complete, the devices that this host and the ranks'
 * environment offer it. */
void devices_describe(struct pin_request *request, const struct strings *env);

/* The same, with /dev, /proc and /sys sought under `root`. */
void devices_describe_under(const char *root, struct pin_request *request,
                            const struct strings *env);

/* Whether these settings name cards, or transports without InfiniBand. */
bool devices_cards_are_chosen(const struct strings *env);

/* Points a rank at its GPUs. */
void devices_export_gpus(struct strings *env, const struct pin_placement *placement,
                         size_t local_rank);

/* Shows it the other local ranks' GPUs too, which it needs to copy straight to them. The list
 * begins with each rank's first GPU, so that a local rank is an index in it. */
void devices_export_all_gpus(struct strings *env, const struct pin_placement *placement);

/* Points a rank at its nearest cards. Call it once the fabric's variables are in `env`: a choice of
 * card or transport that is already there is left alone. */
void devices_export_cards(struct strings *env, const struct pin_domain *domain);
