#include "daemon/requests/gpu_report.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/node/blockers.h"
#include "daemon/node/waiters.h"
#include "libpin/client/gpu_look.h"
#include "libpin/place/devices.h"

/* Whoever is on such a card is taken to be that job, which may be the one around a nested claim. */
static bool is_another_jobs(const struct ledger *ledger, const struct claim *claim, unsigned index)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder != claim && hwloc_bitmap_isset(holder->placement.gpus, index))
            return true;
    }
    return false;
}

static struct held_gpu *find(const struct held_gpus *held, unsigned index)
{
    for (size_t i = 0; i < held->count; i++) {
        if (held->items[i].index == index)
            return &held->items[i];
    }
    return NULL;
}

static void note(struct held_gpus *held, const struct claim *claim, unsigned index,
                 json_object *card)
{
    struct held_gpu *gpu = &held->items[held->count++];
    gpu->index = index;
    snprintf(gpu->holder, sizeof gpu->holder, "%s", pin_get_text(card, "holder", NULL));
    pin_make_printable(gpu->holder);
    held->spoils_grant |= claim->granted && hwloc_bitmap_isset(claim->placement.gpus, index) &&
                          !find(&claim->held_gpus, index);
}

/* Otherwise the card would go to the waiter that happens to look first, and not to the first in the
 * queue. A false report does no harm here, since each of them looks before it takes a grant. */
static void offer_to_all(struct node *node, unsigned index)
{
    struct claim *waiter;
    TAILQ_FOREACH (waiter, &node->ledger.waiting, link) {
        struct held_gpus *held = &waiter->held_gpus;
        struct held_gpu *gpu = find(held, index);
        if (gpu)
            *gpu = held->items[--held->count];
    }
    waiters_serve_soon(node);
}

static void replace(struct claim *claim, struct node *node, struct held_gpus held)
{
    struct held_gpus old = claim->held_gpus;
    claim->held_gpus = held;
    for (size_t i = 0; i < old.count; i++) {
        if (!find(&held, old.items[i].index)) {
            claim->held_gpus.has_freed = true;
            offer_to_all(node, old.items[i].index);
        }
    }
    free(old.items);
}

int gpu_report_read(struct claim *claim, struct node *node, json_object *message,
                    struct pin_error *err)
{
    json_object *use = pin_get(message, "gpu_use");
    struct pin_free_gpus usable;
    claim->held_gpus.has_freed = claim->held_gpus.spoils_grant = false;
    if (!use || pin_request_ngpus(&claim->request) == 0)
        return 0;
    if (pin_topo_load_devices(node->topo, err) < 0 ||
        pin_free_gpus_init(&usable, node->topo, &claim->request, NULL, err) < 0)
        return -1;
    struct held_gpus held = {.items = pin_calloc(usable.count, sizeof *held.items, err),
                             .shares = pin_get_bool(use, "shares", NULL)};
    if (!held.items)
        return -1;
    for (size_t i = 0; i < usable.count; i++) {
        const struct pin_device *device = usable.items[i].device;
        unsigned index = (unsigned)(device - node->topo->gpus.items);
        json_object *card = pin_gpu_find(use, "held", device->name.text);
        if (card && !is_another_jobs(&node->ledger, claim, index))
            note(&held, claim, index, card);
    }
    replace(claim, node, held);
    return 0;
}

void gpu_report_answer(json_object **reply, const struct claim *claim)
{
    if (claim->held_gpus.count == 0)
        return;
    if (claim->placement.nranks == 0) {
        pin_json_put(reply, "gpus_held", pin_json_bool(!claim->held_gpus.shares));
        return;
    }
    char sharers[BLOCKERS_SIZE];
    blockers_describe_gpus(claim, sharers);
    pin_json_put(reply, "gpu_sharers", pin_json_text(sharers));
}
