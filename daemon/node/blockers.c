#include "daemon/node/blockers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/ledger/cap.h"
#include "daemon/ledger/order.h"
#include "daemon/node/scheduler.h"

enum { MOST_NAMED = 3 };

/* A list in prose that names its first few items and counts the rest. */
struct listing {
    char *text;
    size_t count;
};

PIN_PRINTF(2, 3) static void list(struct listing *listing, const char *format, ...)
{
    if (listing->count++ >= MOST_NAMED)
        return;
    size_t used = strlen(listing->text);
    if (listing->count > 1)
        used += (size_t)snprintf(listing->text + used, BLOCKERS_SIZE - used, ", ");
    va_list args;
    va_start(args, format);
    if (used < BLOCKERS_SIZE)
        vsnprintf(listing->text + used, BLOCKERS_SIZE - used, format, args);
    va_end(args);
}

static void end_listing(const struct listing *listing)
{
    size_t used = strlen(listing->text);
    if (listing->count > MOST_NAMED)
        snprintf(listing->text + used, BLOCKERS_SIZE - used, " and %zu more",
                 listing->count - MOST_NAMED);
    pin_make_printable(listing->text); /* cutting may have split a character */
}

static void list_holder(struct listing *listing, const struct claim *holder, bool with_gpus)
{
    if (listing->count >= MOST_NAMED) { /* without looking up its user and its ranks */
        listing->count++;
        return;
    }
    const struct pin_placement *held = &holder->placement;
    const char *what = holder->reservation ? "a batch job" : holder->command;
    const char *state = claim_is_stopped(holder) ? ", stopped" : "";
    list(listing, "job %s (%s, %.30s%s) on CPUs %.40s%s%s", holder->job,
         pin_user_name(holder->uid).text, what, state, pin_set_text(held->cpus).text,
         with_gpus ? " and GPUs " : "", with_gpus ? pin_set_text(held->gpus).text : "");
}

static void list_holders(struct listing *listing, const struct ledger *ledger,
                         const struct claim *claim, hwloc_const_bitmap_t cpus)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder == claim || holder == claim->parent)
            continue;
        const struct pin_placement *held = &holder->placement;
        bool gpus = pin_request_ngpus(&claim->request) > 0 && !hwloc_bitmap_iszero(held->gpus);
        bool cores = holder->parent == claim->parent && hwloc_bitmap_intersects(held->cpus, cpus);
        if (gpus || cores)
            list_holder(listing, holder, gpus);
    }
}

static void list_foreign(struct listing *listing, struct node *node, const struct claim *claim,
                         hwloc_const_bitmap_t cpus)
{
    struct load load;
    struct foreign *foreign = scheduler_foreign_for(node, claim);
    if (!foreign || foreign_get_load(foreign, claim->request.allowed, &load, NULL) < 0)
        return;
    /* After the grant, the load no longer shows other daemons' locks on the claim's CPUs. */
    hwloc_bitmap_t contested = claim->granted ? hwloc_bitmap_alloc() : NULL;
    if (contested && foreign_contested(foreign, claim, contested) == 0)
        pin_set_add(foreign->taken, contested);
    hwloc_bitmap_free(contested);
    const struct pin_process *named = NULL;
    for (size_t i = 0; i < node->topo->ncores; i++) {
        hwloc_const_bitmap_t core = node->topo->cores[i].cpus;
        const struct pin_process *process = foreign->occupants[i];
        if (!hwloc_bitmap_intersects(core, cpus) || !hwloc_bitmap_intersects(core, load.taken))
            continue;
        if (!process)
            list(listing, "another user's job on CPU %s", pin_set_text(core).text);
        else if (process != named)
            list(listing, "%s (pid %d, %s) on CPU %s", process->info.command, process->pid,
                 foreign_user_name(process->pid).text, pin_set_text(core).text);
        named = process;
    }
}

/* `among` is NULL for all. */
static void list_held_gpus(struct listing *listing, const struct held_gpus *held,
                           hwloc_const_bitmap_t among)
{
    for (size_t i = 0; i < held->count; i++) {
        const struct held_gpu *gpu = &held->items[i];
        if (!among || hwloc_bitmap_isset(among, gpu->index))
            list(listing, "%s on GPU %u", gpu->holder, gpu->index);
    }
}

static void list_earlier_waiters(struct listing *listing, const struct ledger *ledger,
                                 const struct claim *claim)
{
    const struct claim *ahead;
    TAILQ_FOREACH (ahead, &ledger->waiting, link) {
        if (ahead == claim || !ahead->first_of_user)
            break;
        if (ahead->parent == claim->parent &&
            hwloc_bitmap_intersects(ahead->demand.cpus, claim->demand.cpus))
            list(listing, "job %s (%s, %.30s) ahead in the queue", ahead->job,
                 pin_user_name(ahead->uid).text, ahead->command);
    }
}

void blockers_describe(struct node *node, const struct claim *claim, char text[BLOCKERS_SIZE])
{
    bool placed = claim->placement.nranks > 0;
    hwloc_const_bitmap_t cpus = placed ? claim->placement.cpus : claim->demand.cpus;
    struct listing listing = {text, 0};
    text[0] = '\0';
    const struct claim *first =
        claim->turn.advice.held ? order_first(&node->ledger, claim, pin_now()) : NULL;
    if (first) {
        list(&listing, "your %s job %s, which starts first",
             first->turn.promoted ? "promoted" : "earlier", first->job);
        return;
    }
    if (!placed && cap_is_reached(&node->ledger, claim, claim->demand.ncores)) {
        list(&listing, "your other jobs, and this node's limit of %zu cores a user",
             node->ledger.max_user_cores);
        return;
    }
    struct drains_note drained = drains_describe(&node->drains, claim->request.allowed);
    if (!placed && claim->off_limits && *drained.text)
        list(&listing, "%s", drained.text);
    if (!placed && !claim->held_gpus.shares)
        list_held_gpus(&listing, &claim->held_gpus, NULL);
    list_holders(&listing, &node->ledger, claim, cpus);
    list_foreign(&listing, node, claim, cpus);
    struct load load;
    if (!placed && scheduler_get_load(node, claim, &load, NULL) == 0 && load.gpus &&
        !hwloc_bitmap_iszero(load.gpus))
        list(&listing, "a job of another user or daemon on GPUs %s", pin_set_text(load.gpus).text);
    if (!placed)
        list_earlier_waiters(&listing, &node->ledger, claim);
    if (!placed && listing.count == 0 && claim->held_gpus.has_freed)
        list(&listing, "a process that has just left its GPU");
    end_listing(&listing);
}

void blockers_describe_gpus(const struct claim *claim, char text[BLOCKERS_SIZE])
{
    struct listing listing = {text, 0};
    text[0] = '\0';
    list_held_gpus(&listing, &claim->held_gpus, claim->placement.gpus);
    end_listing(&listing);
}
