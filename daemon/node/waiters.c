#include "daemon/node/waiters.h"

#include <time.h>

#include "daemon/host/locks.h"
#include "daemon/ledger/overdue.h"
#include "daemon/ledger/store.h"
#include "daemon/node/favour.h"
#include "daemon/node/limits.h"
#include "daemon/node/protection.h"
#include "daemon/node/scheduler.h"
#include "daemon/util/log.h"
#include "libpin/sys/clock.h"

/* Foreign load ends, and kept cores expire, without any event. */
static const struct timeval service_interval = {.tv_sec = 1};

enum { MAX_USERS = 256, MAX_CLOCK_PER_USER = CLOCKS_PER_SEC / 20 };

/* One job can pass thousands of waiters. The records of the others are brought up to date later. */
enum { MAX_STORED_AT_ONCE = 16 };

/* Makes the claims that yield ask, before their next task, whether to give way. */
static void notify_yielding(struct node *node, const struct claim *waiter)
{
    struct claim *holder;
    TAILQ_FOREACH (holder, &node->ledger.holdings.special, in_special) {
        if (holder->request.yields && !(waiter && ledger_same_job(holder, waiter)))
            pin_close(&holder->notify_fd);
    }
}

void waiters_serve_soon(struct node *node)
{
    if (!TAILQ_EMPTY(&node->ledger.waiting))
        event_active(node->service, EV_TIMEOUT, 0);
}

static bool is_stuck_behind(struct claim *claim, const struct claim *ahead)
{
    if (claim->stuck_behind != ahead->ticket && queue_is_stuck_behind(claim, ahead))
        claim->stuck_behind = ahead->ticket;
    return claim->stuck_behind == ahead->ticket;
}

static void mark_overdue(struct node *node)
{
    overdue_mark(&node->ledger, pin_microseconds_of_day());
}

static int grant(struct node *node, struct claim *claim, struct pin_error *err)
{
    if (limits_check_ranks(node, claim, err) < 0 || scheduler_grant(node, claim, err) < 0)
        return -1;
    overdue_count_pass(&node->ledger, claim, pin_now());
    mark_overdue(node);
    return 0;
}

/* Stores what has been counted, and lets the head of a job on several hosts hear of it. */
static void publish(struct node *node)
{
    size_t nstored = 0, ahead = 0;
    struct claim *claim;
    overdue_account(&node->ledger, pin_now());
    TAILQ_FOREACH (claim, &node->ledger.waiting, link) {
        struct turn *turn = &claim->turn;
        bool is_stale =
            turn->passes != turn->stored_passes || turn->advice.overdue != turn->published.overdue;
        turn->ahead = ahead++;
        if (is_stale && nstored++ >= MAX_STORED_AT_ONCE)
            continue;
        if (is_stale && store_save(node->store, claim, NULL) == 0)
            turn->stored_passes = turn->passes;
        if (turn->spans_hosts && turn_has_new_advice(turn))
            pin_close(&claim->notify_fd);
        turn->published = turn->advice;
    }
}

/* Tries to grant it. False means that it has left the queue. */
static bool has_to_wait(struct node *node, struct claim *claim)
{
    struct pin_error err;
    protection_look_at_owner(&node->ledger, claim);
    if (grant(node, claim, &err) == 0)
        return false;
    if (err.code == PIN_FULL)
        notify_yielding(node, claim);
    if (err.code == PIN_FULL || err.code == PIN_SYSTEM) /* memory and descriptors come back */
        return true;
    node_remove(node, claim); /* it asks again, and is then told why */
    return false;
}

static void scan_for_waiters(struct node *node)
{
    struct foreign *scopes[] = {&node->foreign, &node->foreign_in_reservations};
    for (size_t i = 0; i < PIN_COUNT(scopes); i++) {
        const struct claim *claim;
        TAILQ_FOREACH (claim, &node->ledger.waiting, link) {
            if (scheduler_foreign_for(node, claim) == scopes[i])
                break;
        }
        struct pin_error err;
        if (claim && node->backend->scan_load(scopes[i], 0, &err) < 0)
            LOG("%s", err.text);
    }
}

/* What one pass has found of a user's waiters. */
struct attempts {
    uid_t uid;
    clock_t spent; /* CPU time, without granting them */

    /* The last that had to wait, and the most cores that it could have had. */
    const struct claim *refused;
    size_t most;
};

/* Users beyond the table's size share its last entry. */
static struct attempts *attempts_for(struct attempts users[MAX_USERS], uid_t uid)
{
    struct attempts *entry = users;
    while (entry < users + MAX_USERS - 1 && entry->spent > 0 && entry->uid != uid)
        entry++;
    entry->uid = uid;
    return entry;
}

static bool is_too_wide(const struct claim *claim, const struct attempts *attempts)
{
    const struct claim *refused = attempts->refused;
    return refused && claim->demand.ncores > attempts->most && !claim->first_of_user &&
           !claim->fit_is_stale && claim->turn.spans_hosts == refused->turn.spans_hosts &&
           queue_has_no_more_than(claim, refused);
}

/* Trying thousands of different waiters would take seconds, so a user's later ones are skipped
 * until they have moved up. */
static bool still_waits(struct node *node, struct claim *claim, struct attempts users[MAX_USERS])
{
    struct attempts *attempts = attempts_for(users, claim->uid);
    if (attempts->spent > MAX_CLOCK_PER_USER || is_too_wide(claim, attempts))
        return true;
    clock_t began = clock();
    if (!has_to_wait(node, claim)) {
        for (size_t i = 0; i < MAX_USERS; i++)
            users[i].refused = NULL;
        return false;
    }
    if (claim->demand.cpus && claim_holds_cores(claim) && !claim->turn.paused &&
        TAILQ_NEXT(claim, link)) {
        attempts->refused = claim;
        attempts->most = scheduler_count_most(node, claim);
    }
    attempts->spent += clock() - began;
    return true;
}

static bool has_skipped_any(const struct attempts users[MAX_USERS])
{
    for (size_t i = 0; i < MAX_USERS; i++) {
        if (users[i].spent > MAX_CLOCK_PER_USER)
            return true;
    }
    return false;
}

static void try_all(struct node *node, struct attempts users[MAX_USERS])
{
    struct claims *waiting = &node->ledger.waiting;
    /* Each departure can change the order of those who remain. */
    for (struct claim *claim = TAILQ_FIRST(waiting), *stuck = NULL; claim;) {
        if (claim->turn.advice.held) {
            claim = TAILQ_NEXT(claim, link);
            continue;
        }
        bool waits = (stuck && is_stuck_behind(claim, stuck)) || still_waits(node, claim, users);
        stuck = waits ? claim : NULL;
        claim = waits ? TAILQ_NEXT(claim, link) : TAILQ_FIRST(waiting);
    }
}

void waiters_serve(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct node *node = context;
    struct attempts users[MAX_USERS] = {0};
    node_follow_cpus(node);
    scan_for_waiters(node);
    protection_review(node);
    mark_overdue(node);
    size_t before = node->ledger.nwaiting;
    try_all(node, users);
    bool again = node->ledger.nwaiting < before && has_skipped_any(users);
    publish(node);
    if (!TAILQ_EMPTY(&node->ledger.waiting))
        event_add(node->service, again ? &(struct timeval){0} : &service_interval);
}

void waiters_refit(struct node *node)
{
    struct claims *waiting = &node->ledger.waiting;
    struct pin_error err;
    struct claim *claim;
    notify_yielding(node, NULL);
    ledger_forget_stuck(&node->ledger);
    TAILQ_FOREACH (claim, waiting, link) {
        pin_close(&claim->notify_fd);
        scheduler_fit(node, claim, &err);
    }
    /* Each departure can change the order of those who remain. */
    for (claim = TAILQ_FIRST(waiting); claim;) {
        bool fits = claim->demand.cpus != NULL;
        if (!fits)
            node_remove(node, claim);
        claim = fits ? TAILQ_NEXT(claim, link) : TAILQ_FIRST(waiting);
    }
    waiters_serve_soon(node);
}

int waiters_try(struct node *node, struct claim *claim, struct pin_error *err)
{
    if (scheduler_scan(node, claim, err) < 0)
        return -1;
    if (protection_follow_order(&node->ledger))
        waiters_serve_soon(node);
    bool is_granted = grant(node, claim, err) == 0;
    if (!is_granted && err->code != PIN_FULL)
        return -1;
    if (!is_granted)
        mark_overdue(node);
    publish(node);
    if (is_granted)
        return 0;
    notify_yielding(node, claim);
    if (!event_pending(node->service, EV_TIMEOUT, NULL))
        event_add(node->service, &service_interval);
    return store_save(node->store, claim, err);
}

/* A claim that was restored as a holder has no demand yet. */
static bool take_back(struct node *node, struct claim *claim)
{
    struct pin_error err;
    bool is_useless = claim->turn.paused || claim->held_gpus.spoils_grant;
    if (!is_useless || claim->ranks[0].pid > 0 || ledger_has_nested(&node->ledger, claim) ||
        scheduler_fit(node, claim, &err) < 0)
        return false;
    locks_drop(&claim->locks);
    favour_end(node->favour, claim);
    ledger_take_back(&node->ledger, claim, pin_now());
    return true;
}

bool waiters_update(struct node *node, struct claim *claim, json_object *message)
{
    enum pin_when_full before = claim->when_full;
    int64_t promoted = claim->turn.promoted;
    claim->when_full =
        (enum pin_when_full)pin_get_choice(message, "when_full", pin_when_full_names, NULL);
    holdings_single_out(&node->ledger.holdings, claim);
    bool has_changed = turn_update(&claim->turn, message) || claim->when_full != before ||
                       claim->held_gpus.spoils_grant;
    if (claim->turn.promoted != promoted)
        claim->turn.promoted_before = node->ledger.next_ticket;
    if (!has_changed || (claim->granted && !take_back(node, claim)))
        return false;
    ledger_forget_stuck(&node->ledger);
    ledger_reorder(&node->ledger, claim);
    mark_overdue(node);
    waiters_serve_soon(node);
    return true;
}
