#include "daemon/node/move.h"

#include "daemon/host/cgroup.h"
#include "daemon/host/confine.h"
#include "daemon/ledger/lending.h"
#include "daemon/ledger/store.h"
#include "daemon/node/favour.h"
#include "daemon/node/waiters.h"
#include "daemon/util/log.h"
#include "libpin/place/view.h"
#include "libpin/sys/locks.h"

static bool has_named_ranks(const struct claim *claim)
{
    for (size_t i = 0; i < claim->request.ngroups; i++) {
        if (pin_group_is_named(&claim->request.groups[i]))
            return true;
    }
    return false;
}

bool move_is_possible(const struct node *node, const struct claim *claim)
{
    bool follows =
        claim->reservation ? claim->enforcement != ENFORCEMENT_BATCH : claim->request.movable;
    if (node->config.no_move || !follows ||
        !hwloc_bitmap_isincluded(claim->placement.cpus, node->topo->cpus))
        return false;
    if (!claim->has_had_children)
        return true;
    const struct claim *child;
    TAILQ_FOREACH (child, &node->ledger.granted, link) {
        if (child->parent == claim && (has_named_ranks(child) || !move_is_possible(node, child)))
            return false;
    }
    return true;
}

/* A part of a claim before a move, and after it. */
struct change {
    hwloc_const_bitmap_t from, to;
};

static struct change change_around(const struct claim *child, const struct pin_placement *before)
{
    const struct pin_placement *after = &child->parent->placement;
    for (size_t i = 0; child->request.allowed && i < before->nranks; i++) {
        if (hwloc_bitmap_isincluded(child->request.allowed, before->domains[i].cpus))
            return (struct change){before->domains[i].cpus, after->domains[i].cpus};
    }
    return (struct change){before->cpus, after->cpus};
}

static int move_child(struct node *node, struct claim *child, struct change change,
                      struct pin_error *err)
{
    struct pin_placement to;
    if (pin_placement_copy(&to, &child->placement, err) < 0)
        return -1;
    int result = pin_set_map(to.cpus, change.from, change.to);
    for (size_t i = 0; result == 0 && i < to.nranks; i++)
        result = pin_set_map(to.domains[i].cpus, change.from, change.to);
    if (result == 0 && !hwloc_bitmap_isequal(to.cpus, child->placement.cpus))
        return move_claim(node, child, &to, err);
    pin_placement_clear(&to);
    return result < 0 ? pin_fail_memory(err) : store_save(node->store, child, err);
}

static void carry_child(struct node *node, struct claim *child, struct change change)
{
    struct pin_error err;
    hwloc_bitmap_t allowed = child->request.allowed;
    int result = allowed && pin_set_map(allowed, change.from, change.to) < 0 ? pin_fail_memory(&err)
                 : child->granted ? move_child(node, child, change, &err)
                                  : store_save(node->store, child, &err);
    if (result < 0)
        LOG("job %s cannot follow job %s: %s", child->job, child->parent->job, err.text);
}

static void carry_children(struct node *node, const struct claim *claim,
                           const struct pin_placement *before)
{
    struct claims *lists[] = {&node->ledger.granted, &node->ledger.waiting};
    for (size_t i = 0; i < PIN_COUNT(lists); i++) {
        struct claim *child;
        TAILQ_FOREACH (child, lists[i], link) {
            if (child->parent != claim)
                continue;
            carry_child(node, child, change_around(child, before));
            child->fit_is_stale = true;
        }
    }
    ledger_forget_stuck(&node->ledger);
    waiters_serve_soon(node);
}

/* Changes that follow each other before the agent has asked are one move to the user. */
static int store(struct node *node, struct claim *claim, struct pin_placement *to,
                 struct pin_error *err)
{
    struct pin_placement before = claim->placement;
    bool counts = !claim->has_untold_move;
    holdings_single_out(&node->ledger.holdings, claim);
    claim->placement = *to;
    claim->moves += counts;
    if (store_save(node->store, claim, err) == 0) {
        *to = before;
        return 0;
    }
    claim->placement = before;
    claim->moves -= counts;
    return -1;
}

int move_claim(struct node *node, struct claim *claim, struct pin_placement *to,
               struct pin_error *err)
{
    struct pin_request request = claim_fitted_request(claim);
    int result = pin_place_memory(node->topo, &request, to, err) ?: store(node, claim, to, err);
    const struct pin_placement *before = to;
    if (result == 0) {
        if (hwloc_bitmap_weight(before->cpus) == hwloc_bitmap_weight(claim->placement.cpus))
            pin_set_map(claim->home, before->cpus, claim->placement.cpus); /* only a preference */
        claim->moved_at = pin_now();
        claim->has_untold_move = !claim->reservation;
        move_locks(node, claim);
        if (claim->has_had_children)
            carry_children(node, claim, before);
        if (claim->reservation) {
            LOG("job %s moves from CPUs %s to %s", claim->job, pin_set_text(before->cpus).text,
                pin_set_text(claim->placement.cpus).text);
            confine_move(&node->ledger, claim, node->cgroup, before->cpus);
        }
        favour_review(node->favour);
        pin_close(&claim->notify_fd);
    }
    pin_placement_clear(to);
    return result;
}

void move_finish(struct node *node, struct claim *claim)
{
    const struct claim *parent = claim->parent;
    hwloc_const_bitmap_t allowed = claim->request.allowed;
    if (claim->enforcement == ENFORCEMENT_CGROUP && claim->moves > 0 && node->cgroup >= 0)
        cgroup_resize(node->cgroup, claim->key, claim->placement.cpus);
    if (!parent || parent->moves == 0 || !allowed || !claim->request.movable ||
        hwloc_bitmap_isincluded(allowed, parent->placement.cpus))
        return;
    hwloc_bitmap_t from = hwloc_bitmap_dup(allowed);
    if (from)
        carry_child(node, claim, (struct change){from, parent->placement.cpus});
    claim->fit_is_stale = true;
    hwloc_bitmap_free(from);
}

struct lock_sets {
    hwloc_bitmap_t firm, spare;
};

/* The caller frees the sets, whatever the result. */
static bool find_locks(struct lock_sets *sets, const struct node *node, const struct claim *claim)
{
    *sets = (struct lock_sets){hwloc_bitmap_dup(claim->placement.cpus), hwloc_bitmap_alloc()};
    return sets->firm && sets->spare && width_add_spare(sets->spare, node->topo, claim) == 0 &&
           pin_set_keep(sets->spare, sets->firm) == 0 &&
           pin_set_remove(sets->firm, sets->spare) == 0;
}

void move_locks(struct node *node, struct claim *claim)
{
    struct lock_sets sets;
    holdings_single_out(&node->ledger.holdings, claim);
    claim->had_spare = true; /* after a failure, the next pass tries again */
    if (find_locks(&sets, node, claim)) {
        pin_locks_set_cpus(claim->locks, sets.firm, sets.spare);
        claim->had_spare = !hwloc_bitmap_iszero(sets.spare);
    }
    hwloc_bitmap_free(sets.firm);
    hwloc_bitmap_free(sets.spare);
}

json_object *move_locks_to_json(const struct node *node, const struct claim *claim)
{
    struct lock_sets sets;
    json_object *json = NULL;
    if (find_locks(&sets, node, claim))
        json = PIN_OBJECT({"firm", pin_json_set(sets.firm)}, {"spare", pin_json_set(sets.spare)});
    hwloc_bitmap_free(sets.firm);
    hwloc_bitmap_free(sets.spare);
    return json;
}

int move_off(struct node *node, struct claim *claim, hwloc_const_bitmap_t cpus,
             struct pin_error *err)
{
    struct pin_placement to;
    if (!hwloc_bitmap_intersects(cpus, claim->placement.cpus))
        return 0;
    if (pin_placement_copy(&to, &claim->placement, err) < 0)
        return -1;
    int result = pin_set_remove(to.cpus, cpus);
    for (struct pin_domain *it = to.domains; result == 0 && it < to.domains + to.nranks; it++) {
        if (!hwloc_bitmap_intersects(it->cpus, cpus))
            continue;
        result = pin_set_remove(it->cpus, cpus);
        it->width = pin_topo_count_cores(node->topo, it->cpus);
    }
    if (result == 0)
        return move_claim(node, claim, &to, err);
    pin_placement_clear(&to);
    return pin_fail_memory(err);
}

int move_lenders_off(struct node *node, const struct claim *borrower, hwloc_const_bitmap_t cpus,
                     struct pin_error *err)
{
    struct loan loan = {&node->ledger, borrower, 1, node->config.users_apart};
    hwloc_bitmap_t lent = hwloc_bitmap_alloc();
    int result = lent ? 0 : pin_fail_memory(err);
    struct claim *holder;
    TAILQ_FOREACH (holder, &node->ledger.holdings.special, in_special) {
        if (result < 0 || !hwloc_bitmap_intersects(holder->placement.cpus, cpus))
            continue;
        hwloc_bitmap_zero(lent);
        if (lending_add_offer(lent, &loan, holder) < 0 ||
            pin_keep_cores_of(node->topo, lent, cpus) < 0)
            result = pin_fail_memory(err);
        else if (!hwloc_bitmap_iszero(lent) && (result = move_off(node, holder, lent, err)) == 0)
            holder->lent_at = pin_now();
    }
    hwloc_bitmap_free(lent);
    return result;
}
