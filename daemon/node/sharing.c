#include "daemon/node/sharing.h"

#include <string.h>

#include "daemon/ledger/store.h"
#include "daemon/node/favour.h"
#include "daemon/node/scheduler.h"
#include "daemon/util/log.h"

void overlap_clear(struct overlap *overlap)
{
    hwloc_bitmap_free(overlap->once);
    hwloc_bitmap_free(overlap->twice);
    *overlap = (struct overlap){0};
}

static int add_holder(struct overlap *overlap, hwloc_const_bitmap_t cpus)
{
    PIN_FOREACH (cpu, cpus) {
        bool is_held = hwloc_bitmap_isset(overlap->once, (unsigned)cpu);
        if (hwloc_bitmap_set(is_held ? overlap->twice : overlap->once, (unsigned)cpu) < 0)
            return -1;
    }
    return 0;
}

int overlap_find(struct overlap *overlap, const struct ledger *ledger, const struct claim *claim,
                 bool skips_suspended)
{
    if (overlap->is_known && overlap->parent == claim->parent &&
        overlap->skips_suspended == skips_suspended)
        return 0;
    overlap_clear(overlap);
    *overlap = (struct overlap){false, claim->parent, skips_suspended, hwloc_bitmap_alloc(),
                                hwloc_bitmap_alloc()};
    if (!overlap->once || !overlap->twice)
        return -1;
    const struct holding *holding;
    LIST_FOREACH (holding, &ledger->holdings.plain, link) {
        if (holding->parent == claim->parent && add_holder(overlap, holding->cpus) < 0)
            return -1;
    }
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder->parent == claim->parent && !(skips_suspended && claim_is_suspended(holder)) &&
            add_holder(overlap, holder->placement.cpus) < 0)
            return -1;
    }
    overlap->is_known = true;
    return 0;
}

int sharing_find(hwloc_bitmap_t cpus, struct node *node, const struct claim *claim,
                 const struct overlap *overlap)
{
    struct foreign *foreign = scheduler_foreign_for(node, claim);
    struct load load;
    hwloc_bitmap_zero(cpus);
    if (hwloc_bitmap_isincluded(claim->placement.cpus, overlap->twice))
        return hwloc_bitmap_copy(cpus, claim->placement.cpus);
    if (foreign &&
        (foreign_contested(foreign, claim, cpus) < 0 ||
         foreign_get_load(foreign, claim->request.allowed, &load, NULL) < 0 ||
         pin_set_add(cpus, load.taken) < 0 || foreign_drop_spare(foreign, claim, cpus) < 0))
        return -1;
    return pin_set_add(cpus, overlap->twice) ?: pin_set_keep(cpus, claim->placement.cpus);
}

void sharing_set(struct node *node, struct claim *claim, bool shared)
{
    if (claim->shared == shared)
        return;
    holdings_single_out(&node->ledger.holdings, claim);
    claim->shared = shared;
    claim->took_kept_cores &= shared;
    store_save(node->store, claim, NULL);
    favour_review(node->favour);
    if (shared)
        pin_close(&claim->notify_fd);
}

static bool overlaps(const struct claim *one, const struct claim *other)
{
    return one != other && one->parent == other->parent &&
           hwloc_bitmap_intersects(one->placement.cpus, other->placement.cpus);
}

void sharing_begin(struct node *node, struct claim *claim)
{
    favour_review(node->favour);
    struct claim *holder;
    TAILQ_FOREACH (holder, &node->ledger.granted, link) {
        if (!overlaps(claim, holder))
            continue;
        sharing_set(node, claim, true);
        sharing_set(node, holder, true);
        if (holder->uid == claim->uid && !claim->reservation)
            continue;
        pin_close(&holder->notify_fd); /* it may have shared with its own user until now */
        if (holder->uid != claim->uid)
            LOG("job %s of %s shares cores with job %s of %s", claim->job,
                pin_user_name(claim->uid).text, holder->job, pin_user_name(holder->uid).text);
    }
}

void sharing_recall_sweeps(struct node *node, const struct claim *claim)
{
    struct claim *holder;
    TAILQ_FOREACH (holder, &node->ledger.holdings.special, in_special) {
        if (holder->request.yields && overlaps(claim, holder)) {
            holder->is_recalled = true;
            pin_close(&holder->notify_fd);
        }
    }
}

/* A spawned world has its job's id, a plus sign and a number. */
static bool are_of_one_job(const struct claim *one, const struct claim *other)
{
    size_t length = strcspn(one->job, "+");
    return one->uid == other->uid && strcspn(other->job, "+") == length &&
           strncmp(one->job, other->job, length) == 0;
}

void sharing_put_kind(json_object **reply, const struct ledger *ledger, const struct claim *claim)
{
    bool with_batch_job = false, with_own = false, with_others = false;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (!overlaps(claim, holder))
            continue;
        with_batch_job |= holder->reservation;
        *(are_of_one_job(claim, holder) ? &with_own : &with_others) = true;
    }
    pin_json_put(reply, "with_batch_job", pin_json_bool(with_batch_job));
    pin_json_put(reply, "with_own_worlds", pin_json_bool(with_own && !with_others));
}
