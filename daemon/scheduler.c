#include "daemon/scheduler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/locks.h"
#include "daemon/store.h"

enum { LOCK_ATTEMPTS = 8, LOCK_BACKOFF_MICROSECONDS = 2000 };

/* Adds the drained CPUs to a message that the node is too small. */
static void mention_drains(const struct node *node, const struct claim *claim, char *text,
                           size_t size)
{
    if (!claim->off_limits || !*text)
        return;
    struct drains_note note = drains_describe(&node->drains, claim->request.allowed);
    size_t used = strlen(text);
    if (*note.text)
        snprintf(text + used, size - used, "; left out: %s, until 'pinctl resume'", note.text);
    pin_make_printable(text);
}

int scheduler_fit(struct node *node, struct claim *claim, struct pin_error *err)
{
    if (pin_request_needs_devices(&claim->request) && pin_topo_load_devices(node->topo, err) < 0)
        return -1;
    if (claim_fit(claim, node->topo, node->drains.cpus, err) == 0)
        return 0;
    mention_drains(node, claim, err->text, sizeof err->text);
    return -1;
}

struct foreign *scheduler_foreign_for(struct node *node, const struct claim *claim)
{
    if (!claim->parent)
        return &node->foreign;
    return claim->parent->reservation ? &node->foreign_in_reservations : NULL;
}

static int load_for(struct node *node, const struct claim *claim, struct load *load,
                    struct pin_error *err)
{
    struct foreign *foreign = scheduler_foreign_for(node, claim);
    *load = (struct load){0};
    if (foreign && foreign_get_load(foreign, claim->request.allowed, load, err) < 0)
        return -1;
    if (claim->parent) /* a batch job's launches are laid out alike every time */
        load->penalties = NULL;
    return 0;
}

int scheduler_scan(struct node *node, const struct claim *claim, struct pin_error *err)
{
    struct foreign *foreign = scheduler_foreign_for(node, claim);
    return foreign ? node->backend->scan_load(foreign, claim->owner.pid, err) : 0;
}

static int place(struct node *node, struct claim *claim, struct pin_error *err)
{
    struct load load;
    if ((claim->fit_is_stale && scheduler_fit(node, claim, err) < 0) ||
        load_for(node, claim, &load, err) < 0 ||
        queue_place(&node->ledger, claim, &load, pin_now(), err) < 0)
        return -1;
    if (claim->placement.crowded)
        mention_drains(node, claim, claim->placement.warning, sizeof claim->placement.warning);
    return 0;
}

/* Two daemons that lock the same CPU both see it, and both back off. After some attempts the
 * claim goes ahead, so that nobody can stall a launch by playing with locks. */
static int place_and_lock(struct node *node, struct claim *claim, struct pin_error *err)
{
    for (int attempt = 1; place(node, claim, err) == 0; attempt++) {
        claim->locks = locks_take(node->lock_file, claim->placement.cpus);
        if (claim->parent || attempt == LOCK_ATTEMPTS || !foreign_raced(&node->foreign, claim))
            return 0;
        locks_drop(&claim->locks);
        usleep((useconds_t)random() % LOCK_BACKOFF_MICROSECONDS);
    }
    return -1;
}

int scheduler_grant(struct node *node, struct claim *claim, struct pin_error *err)
{
    int64_t arrived = claim->since;
    int result = place_and_lock(node, claim, err);
    claim->since = pin_now();
    if (result < 0 || store_save(node->store, claim, err) < 0) {
        locks_drop(&claim->locks);
        pin_placement_clear(&claim->placement);
        claim->since = arrived;
        return -1;
    }
    node->grants++;
    node->waited += claim->since - arrived;
    ledger_grant(&node->ledger, claim);
    pin_close(&claim->notify_fd);
    return 0;
}

int scheduler_preview(struct node *node, struct claim *claim, struct pin_error *err)
{
    return scheduler_scan(node, claim, err) < 0 ? -1 : place(node, claim, err);
}

int scheduler_count_free(struct node *node, const struct claim *claim, size_t *count,
                         struct pin_error *err)
{
    struct load load;
    if (scheduler_scan(node, claim, err) < 0 || load_for(node, claim, &load, err) < 0)
        return -1;
    return queue_count_free(&node->ledger, claim, &load, pin_now(), count, err);
}

bool scheduler_should_yield(struct node *node, const struct claim *claim)
{
    struct load load;
    if (!claim->granted || !claim->request.yields)
        return false;
    if (claim_avoids_drains(claim) &&
        hwloc_bitmap_intersects(claim->placement.cpus, node->drains.cpus))
        return true;
    return load_for(node, claim, &load, NULL) == 0 &&
           queue_wants_cores_of(&node->ledger, claim, &load);
}

size_t scheduler_count_spare(struct node *node, const struct claim *claim)
{
    const struct foreign *foreign = scheduler_foreign_for(node, claim);
    struct load load = {.taken = foreign ? foreign->taken : NULL};
    size_t count = 0;
    if (claim->demand.cpus) /* a claim restored from disk has none */
        queue_count_free(&node->ledger, claim, &load, pin_now(), &count, NULL);
    return count;
}
