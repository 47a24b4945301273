#include "daemon/waiters.h"

#include <time.h>

#include "daemon/limits.h"
#include "daemon/log.h"
#include "daemon/scheduler.h"
#include "daemon/store.h"

/* Foreign load ends, and kept cores expire, without any event. */
static const struct timeval service_interval = {.tv_sec = 1};

enum { MAX_USERS = 256, MAX_CLOCK_PER_USER = CLOCKS_PER_SEC / 20 };

/* Makes the claims that yield ask, before their next task, whether to give way. */
static void notify_yielding(struct node *node, const struct claim *waiter)
{
    struct claim *holder;
    TAILQ_FOREACH (holder, &node->ledger.granted, link) {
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

static int grant(struct node *node, struct claim *claim, struct pin_error *err)
{
    return limits_check_ranks(node, claim, err) < 0 ? -1 : scheduler_grant(node, claim, err);
}

/* Tries to grant it. False means that it has left the queue. */
static bool has_to_wait(struct node *node, struct claim *claim)
{
    struct pin_error err;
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

/* The CPU time that one pass has spent on a user's waiters without granting them. */
struct user_time {
    uid_t uid;
    clock_t spent;
};

/* Users beyond the table's size share its last entry. */
static clock_t *time_spent_on(struct user_time times[MAX_USERS], uid_t uid)
{
    struct user_time *entry = times;
    while (entry < times + MAX_USERS - 1 && entry->spent > 0 && entry->uid != uid)
        entry++;
    entry->uid = uid;
    return &entry->spent;
}

/* Trying thousands of different waiters would take seconds, so a user's later ones are skipped
 * until they have moved up. */
static bool still_waits(struct node *node, struct claim *claim, struct user_time times[MAX_USERS])
{
    clock_t *spent = time_spent_on(times, claim->uid);
    if (*spent > MAX_CLOCK_PER_USER)
        return true;
    clock_t began = clock();
    bool waits = has_to_wait(node, claim);
    *spent += waits ? clock() - began : 0;
    return waits;
}

static bool has_skipped_any(const struct user_time times[MAX_USERS])
{
    for (size_t i = 0; i < MAX_USERS; i++) {
        if (times[i].spent > MAX_CLOCK_PER_USER)
            return true;
    }
    return false;
}

void waiters_serve(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct node *node = context;
    struct claims *waiting = &node->ledger.waiting;
    struct user_time times[MAX_USERS] = {0};
    node_follow_cpus(node);
    scan_for_waiters(node);
    size_t before = node->ledger.nwaiting;
    /* Each departure can change the order of those who remain. */
    for (struct claim *claim = TAILQ_FIRST(waiting), *stuck = NULL; claim;) {
        bool waits = (stuck && is_stuck_behind(claim, stuck)) || still_waits(node, claim, times);
        stuck = waits ? claim : NULL;
        claim = waits ? TAILQ_NEXT(claim, link) : TAILQ_FIRST(waiting);
    }
    bool again = node->ledger.nwaiting < before && has_skipped_any(times);
    if (!TAILQ_EMPTY(waiting))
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
    if (grant(node, claim, err) == 0)
        return 0;
    if (err->code != PIN_FULL)
        return -1;
    notify_yielding(node, claim);
    if (!event_pending(node->service, EV_TIMEOUT, NULL))
        event_add(node->service, &service_interval);
    return store_save(node->store, claim, err);
}
