#include "daemon/node/protection.h"

#include "daemon/ledger/order.h"
#include "daemon/ledger/room.h"
#include "daemon/node/scheduler.h"
#include "libpin/sys/proc.h"

void protection_look_at_owner(struct ledger *ledger, struct claim *waiter)
{
    struct pin_proc info;
    bool is_stopped = pin_proc_read(waiter->owner.pid, &info) == 0 &&
                      info.started == waiter->owner.started && info.state == 'T';
    if (is_stopped != waiter->turn.stopped)
        ledger_forget_stuck(ledger);
    turn_set_stopped(&waiter->turn, is_stopped);
}

static bool is_lasting(const struct claim *holder, const struct claim *waiter, int64_t unused)
{
    (void)waiter, (void)unused;
    return holder->reservation || holder->turn.stopped;
}

static bool is_obstructed(struct node *node, struct claim *waiter)
{
    struct foreign *foreign = scheduler_foreign_for(node, waiter);
    struct load load = {0};
    if (waiter->request.memory)
        memory_look_enough_for(&node->ledger, waiter);
    /* Foreign load is often brief, so the waiter has its first minute. */
    bool has_waited = waiter->turn.passes > 0 || waiter->turn.advice.overdue;
    if (foreign && has_waited)
        foreign_get_load(foreign, waiter->request.allowed, &load, NULL);
    bool waits_for_all = waiter->when_full == PIN_WHEN_FULL_WAIT;
    return !room_suffices(&node->ledger, waiter, is_lasting, 0,
                          waits_for_all ? load.taken : load.busy_locks);
}

/* It skips those that will not be first_of_user whatever it finds. */
static void look_at_waiters(struct node *node)
{
    const struct claim *obstructed = NULL; /* the one before, if it is */
    struct claim *waiter;
    TAILQ_FOREACH (waiter, &node->ledger.waiting, link) {
        struct turn *turn = &waiter->turn;
        if (waiter->first_of_user || turn->stopped)
            protection_look_at_owner(&node->ledger, waiter);
        if (obstructed && queue_is_stuck_behind(waiter, obstructed))
            turn->advice.obstructed = true;
        else if (waiter->first_of_user || turn->advice.obstructed)
            turn->advice.obstructed = is_obstructed(node, waiter);
        obstructed = turn->advice.obstructed ? waiter : NULL;
    }
}

static void reorder(struct ledger *ledger)
{
    for (struct claim *waiter = TAILQ_FIRST(&ledger->waiting); waiter;) {
        struct turn *turn = &waiter->turn;
        bool is_protected = turn_is_protected(turn);
        bool moves = is_protected == turn->was_unprotected && is_protected != waiter->first_of_user;
        turn->was_unprotected = !is_protected;
        struct claim *next = TAILQ_NEXT(waiter, link);
        bool was_first = waiter->first_of_user;
        if (moves)
            ledger_reorder(ledger, waiter);
        waiter = waiter->first_of_user == was_first ? next : TAILQ_FIRST(&ledger->waiting);
    }
}

bool protection_follow_order(struct ledger *ledger)
{
    bool has_changed = order_review(ledger, pin_now());
    if (has_changed)
        reorder(ledger);
    return has_changed;
}

/* Each claim that ends brings a pass over the queue, so with many holders most passes skip this. */
static void look_at_holders(struct node *node)
{
    enum { HOLDERS_PER_REST_MS = 4, FEW = 32 };
    if (node->ledger.ngranted > FEW &&
        pin_now() - node->holders_seen_at < (int64_t)node->ledger.ngranted / HOLDERS_PER_REST_MS)
        return;
    struct claim *holder;
    TAILQ_FOREACH (holder, &node->ledger.granted, link)
        holder->turn.stopped = claim_is_stopped(holder);
    node->holders_seen_at = pin_now();
}

void protection_review(struct node *node)
{
    look_at_holders(node);
    protection_follow_order(&node->ledger);
    look_at_waiters(node);
    reorder(&node->ledger);
}
