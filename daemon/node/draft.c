#include "daemon/node/draft.h"

#include <stdlib.h>

#include "daemon/ledger/memory_room.h"
#include "daemon/ledger/width.h"
#include "daemon/node/move.h"
#include "daemon/node/scheduler.h"

/* A reservation's allowed set is only what no other had when it was made. */
static int make_view(struct pin_view *view, const struct node *node, const struct claim *claim,
                     struct pin_error *err)
{
    struct pin_request request = claim->request;
    if (claim->reservation)
        request.allowed = NULL;
    return pin_view_init(view, node->topo, &request, err);
}

/* Turns the CPUs that are taken into those of the cores that are not. */
static int invert(hwloc_bitmap_t cpus, const struct pin_view *view)
{
    hwloc_bitmap_t vacant = hwloc_bitmap_dup(view->usable);
    int result = vacant ? 0 : -1;
    for (size_t c = 0; result == 0 && c < view->topo->ncores; c++) {
        if (pin_view_is_taken(view, c, cpus))
            result = pin_set_remove(vacant, view->topo->cores[c].cpus);
    }
    result = result ?: hwloc_bitmap_copy(cpus, vacant);
    hwloc_bitmap_free(vacant);
    return result;
}

static bool counts_threads(const struct claim *claim)
{
    for (size_t i = 0; i < claim->request.ngroups; i++) {
        if (claim->request.groups[i].unit == PIN_UNIT_THREAD)
            return true;
    }
    return false;
}

int draft_begin(struct draft *draft, struct node *node, const struct claim *claim,
                struct reach reach, struct pin_error *err)
{
    *draft = (struct draft){.penalties = calloc(node->topo->ncores, sizeof *draft->penalties)};
    if (claim->request.memory)
        memory_look(&node->ledger);
    draft->relocation =
        (struct pin_relocation){&draft->view,
                                &draft->placement,
                                hwloc_bitmap_alloc(),
                                draft->penalties,
                                reach.near_only,
                                counts_threads(claim),
                                memory_by_node(&node->ledger, claim, &draft->memory),
                                claim->request.memory};
    hwloc_bitmap_t cpus = draft->relocation.vacant;
    struct load load;
    if (!cpus || !draft->penalties)
        return pin_fail_memory(err);
    if (make_view(&draft->view, node, claim, err) < 0 ||
        pin_placement_copy(&draft->placement, &claim->placement, err) < 0 ||
        scheduler_get_load(node, claim, &load, err) < 0)
        return -1;
    load.level = reach.level;
    load.ignores_kept = reach.takes_kept;
    load.ignores_suspended = reach.takes_suspended;
    if (queue_find_taken(&node->ledger, claim, &load, reach.shares, pin_now(), cpus,
                         draft->penalties) < 0 ||
        (claim_avoids_drains(claim) && pin_set_add(cpus, node->drains.cpus) < 0) ||
        pin_set_add(cpus, claim->placement.cpus) < 0 || invert(cpus, &draft->view) < 0)
        return pin_fail_memory(err);
    return 0;
}

/* Ranks of one job may be on the same core, and then go together. */
static bool has_named_rank_on(const struct claim *claim, hwloc_const_bitmap_t core)
{
    for (size_t i = 0; i < claim->nranks; i++) {
        if (pin_group_is_named(claim->ranks[i].group) &&
            hwloc_bitmap_intersects(claim->placement.domains[i].cpus, core))
            return true;
    }
    return false;
}

int draft_leave(struct draft *draft, const struct claim *claim, hwloc_const_bitmap_t cpus,
                struct pin_error *err)
{
    const struct pin_topo *topo = draft->view.topo;
    for (size_t i = 0; i < claim->nranks && !hwloc_bitmap_iszero(draft->relocation.vacant); i++) {
        PIN_FOREACH_CORE (c, topo, claim->placement.domains[i].cpus) {
            hwloc_const_bitmap_t core = topo->cores[c].cpus;
            if (!hwloc_bitmap_intersects(core, cpus) ||
                !hwloc_bitmap_intersects(core, draft->placement.cpus) ||
                has_named_rank_on(claim, core))
                continue;
            int taken = pin_relocate_core(&draft->relocation, i, c, cpus);
            if (taken < 0)
                return pin_fail_memory(err);
            draft->ncores += (size_t)taken;
        }
    }
    return 0;
}

/* The rank that is furthest from its width at the level, in proportion; or claim->nranks. */
static size_t neediest(const struct draft *draft, const struct claim *claim, size_t level)
{
    size_t found = claim->nranks, has = 1, wants = 1;
    for (size_t i = 0; i < claim->nranks; i++) {
        size_t width = draft->placement.domains[i].width, target = width_at(claim, i, level);
        if (width * wants < has * target) {
            found = i;
            has = width;
            wants = target;
        }
    }
    return found;
}

int draft_widen(struct draft *draft, const struct claim *claim, size_t level, size_t most,
                struct pin_error *err)
{
    int taken = 1;
    for (size_t rank; taken > 0 && draft->ncores < most &&
                      (rank = neediest(draft, claim, level)) < claim->nranks;) {
        if ((taken = pin_relocate_widen(&draft->relocation, rank)) < 0)
            return pin_fail_memory(err);
        draft->ncores += (size_t)taken;
    }
    return 0;
}

int draft_commit(struct draft *draft, struct node *node, struct claim *claim, struct pin_error *err)
{
    if (draft->ncores == 0)
        return 0;
    hwloc_bitmap_t gained = draft->relocation.vacant;
    if (hwloc_bitmap_andnot(gained, draft->placement.cpus, claim->placement.cpus) < 0)
        return pin_fail_memory(err);
    return move_lenders_off(node, claim, gained, err)
               ?: move_claim(node, claim, &draft->placement, err);
}

void draft_end(struct draft *draft)
{
    pin_view_clear(&draft->view);
    pin_placement_clear(&draft->placement);
    hwloc_bitmap_free(draft->relocation.vacant);
    free(draft->penalties);
}
