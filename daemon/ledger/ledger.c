#include "daemon/ledger/ledger.h"

#include <stdlib.h>
#include <string.h>

int ledger_init(struct ledger *ledger, const struct pin_topo *topo, struct pin_error *err)
{
    *ledger = (struct ledger){.topo = topo, .next_ticket = 1};
    TAILQ_INIT(&ledger->granted);
    TAILQ_INIT(&ledger->waiting);
    holdings_init(&ledger->holdings);
    for (size_t i = 0; i < LEDGER_BUCKETS; i++)
        TAILQ_INIT(&ledger->by_owner[i]);
    ledger->vacancies = calloc(topo->ncores, sizeof *ledger->vacancies);
    return ledger->vacancies ? 0 : pin_fail_memory(err);
}

static void free_all(struct claims *claims)
{
    for (struct claim *claim = TAILQ_FIRST(claims), *next; claim; claim = next) {
        next = TAILQ_NEXT(claim, link);
        claim_free(claim);
    }
}

void ledger_clear(struct ledger *ledger)
{
    free_all(&ledger->granted);
    free_all(&ledger->waiting);
    holdings_clear(&ledger->holdings);
    free(ledger->vacancies);
    *ledger = (struct ledger){0};
}

static void insert_after(struct ledger *ledger, struct claim *ahead, struct claim *claim)
{
    if (ahead)
        TAILQ_INSERT_AFTER(&ledger->waiting, ahead, claim, link);
    else
        TAILQ_INSERT_HEAD(&ledger->waiting, claim, link);
}

/* The order of the overdue is the same on every host, so that no two keep cores from each other. */
static bool is_overdue_before(const struct claim *one, const struct claim *other)
{
    int64_t own = one->turn.advice.overdue, others = other->turn.advice.overdue;
    return own > 0 && (PIN_COMPARE(own, others) ?: strcmp(one->job, other->job)) <= 0;
}

static void insert_overdue(struct ledger *ledger, struct claim *claim)
{
    struct claim *ahead = NULL, *each;
    TAILQ_FOREACH (each, &ledger->waiting, link) {
        if (!is_overdue_before(each, claim))
            break;
        ahead = each;
    }
    claim->first_of_user = true;
    insert_after(ledger, ahead, claim);
}

static void insert_by_ticket(struct ledger *ledger, struct claim *claim)
{
    struct claim *ahead = TAILQ_LAST(&ledger->waiting, claims);
    while (ahead && !ahead->first_of_user && ahead->ticket > claim->ticket)
        ahead = TAILQ_PREV(ahead, claims, link);
    claim->first_of_user = claim->turn.idles_cores = false;
    insert_after(ledger, ahead, claim);
}

/* Moves the user's oldest protected waiter under `parent` behind the other users' oldest, or into
 * the place of the one that the user has there. */
static void promote(struct ledger *ledger, uid_t uid, const struct claim *parent)
{
    struct claim *last_first = NULL, *present = NULL, *oldest = NULL, *each;
    TAILQ_FOREACH (each, &ledger->waiting, link) {
        if (each->first_of_user)
            last_first = each;
        else if (oldest && oldest->ticket < each->ticket)
            break;
        if (each->uid != uid || each->parent != parent || each->request.yields)
            continue;
        if (each->first_of_user && !each->turn.advice.overdue)
            present = each;
        if (turn_is_protected(&each->turn) && (!oldest || each->ticket < oldest->ticket))
            oldest = each;
    }
    if (!oldest || oldest->first_of_user)
        return;
    oldest->first_of_user = true;
    TAILQ_REMOVE(&ledger->waiting, oldest, link);
    insert_after(ledger, present ?: last_first, oldest);
    if (present) {
        TAILQ_REMOVE(&ledger->waiting, present, link);
        insert_by_ticket(ledger, present);
    }
}

static void enqueue(struct ledger *ledger, struct claim *claim)
{
    if (claim->turn.advice.overdue)
        insert_overdue(ledger, claim);
    else
        insert_by_ticket(ledger, claim);
    ledger->nwaiting++;
    promote(ledger, claim->uid, claim->parent);
}

void ledger_reorder(struct ledger *ledger, struct claim *claim)
{
    if (claim->turn.advice.overdue) {
        TAILQ_REMOVE(&ledger->waiting, claim, link);
        insert_overdue(ledger, claim);
    }
    promote(ledger, claim->uid, claim->parent);
}

static void dequeue(struct ledger *ledger, struct claim *claim)
{
    TAILQ_REMOVE(&ledger->waiting, claim, link);
    ledger->nwaiting--;
    promote(ledger, claim->uid, claim->parent);
}

static void vacate(struct ledger *ledger, hwloc_const_bitmap_t cpus, int64_t now)
{
    PIN_FOREACH (cpu, cpus) {
        int core = pin_topo_core_of(ledger->topo, cpu);
        if (core >= 0)
            ledger->vacancies[core] = (struct vacancy){ledger->next_ticket, now};
    }
}

static size_t bucket_of(const char *key)
{
    return strtoull(key, NULL, 16) % LEDGER_BUCKETS;
}

static void add_to_index(struct ledger *ledger, struct claim *claim)
{
    LIST_INSERT_HEAD(&ledger->buckets[bucket_of(claim->key)], claim, in_bucket);
    ledger->bytes += claim->bytes = claim_count_bytes(claim);
    if (claim->parent)
        claim->parent->has_had_children = true;
}

void ledger_admit(struct ledger *ledger, struct claim *claim, int64_t now)
{
    add_to_index(ledger, claim);
    claim->ticket = ledger->next_ticket++;
    claim->since = now;
    claim->turn.passes = claim->turn.advice.overdue = 0; /* these are for records to give */
    claim->turn.promoted_before = claim->turn.promoted ? claim->ticket : 0;
    enqueue(ledger, claim);
}

static size_t bucket_of_owner(pid_t pid)
{
    return (size_t)pid % LEDGER_BUCKETS;
}

static void add_holder(struct ledger *ledger, struct claim *claim)
{
    TAILQ_INSERT_TAIL(&ledger->granted, claim, link);
    TAILQ_INSERT_TAIL(&ledger->by_owner[bucket_of_owner(claim->owner.pid)], claim, of_owner);
    ledger->ngranted++;
    ledger->nranks += claim->nranks;
    holdings_add(&ledger->holdings, claim);
}

void ledger_restore(struct ledger *ledger, struct claim *claim, int64_t now)
{
    add_to_index(ledger, claim);
    ledger->next_ticket = MAX(ledger->next_ticket, claim->ticket + 1);
    if (claim->granted) {
        add_holder(ledger, claim);
        return;
    }
    enqueue(ledger, claim);
    /* When cores came free is not stored, so they are kept for the waiter as if just freed. */
    if (claim->first_of_user)
        vacate(ledger, claim->demand.cpus, now);
}

void ledger_grant(struct ledger *ledger, struct claim *claim)
{
    dequeue(ledger, claim);
    claim->granted = true;
    add_holder(ledger, claim);
}

static void ungrant(struct ledger *ledger, struct claim *claim, int64_t now)
{
    TAILQ_REMOVE(&ledger->granted, claim, link);
    TAILQ_REMOVE(&ledger->by_owner[bucket_of_owner(claim->owner.pid)], claim, of_owner);
    ledger->ngranted--;
    ledger->nranks -= claim->nranks;
    holdings_remove(&ledger->holdings, claim);
    vacate(ledger, claim->placement.cpus, now);
    PIN_FOREACH (gpu, claim->placement.gpus) {
        if (gpu < LEDGER_KEPT_GPUS)
            ledger->gpu_vacancies[gpu] = (struct vacancy){ledger->next_ticket, now};
    }
}

void ledger_take_back(struct ledger *ledger, struct claim *claim, int64_t now)
{
    ledger->idle.spent += (now - claim->since) * (int64_t)claim->demand.ncores;
    ungrant(ledger, claim, now);
    pin_placement_clear(&claim->placement);
    claim->granted = claim->shared = false;
    enqueue(ledger, claim);
}

void ledger_reparent(struct ledger *ledger, const struct claim *from, struct claim *to)
{
    if (!from->has_had_children)
        return;
    if (to)
        to->has_had_children = true;
    struct claims *lists[] = {&ledger->granted, &ledger->waiting};
    for (size_t i = 0; i < PIN_COUNT(lists); i++) {
        struct claim *claim;
        TAILQ_FOREACH (claim, lists[i], link) {
            if (claim->parent != from)
                continue;
            holdings_single_out(&ledger->holdings, claim);
            claim->parent = to;
        }
    }
}

void ledger_forget_stuck(struct ledger *ledger)
{
    struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->waiting, link)
        claim->stuck_behind = 0;
}

void ledger_remove(struct ledger *ledger, struct claim *claim, int64_t now)
{
    if (claim->granted)
        ungrant(ledger, claim, now);
    else
        dequeue(ledger, claim);
    ledger_reparent(ledger, claim, claim->parent);
    LIST_REMOVE(claim, in_bucket);
    ledger->bytes -= claim->bytes;
    claim_free(claim);
}

struct claim *ledger_find(const struct ledger *ledger, const char *key)
{
    struct claim *claim;
    LIST_FOREACH (claim, &ledger->buckets[bucket_of(key)], in_bucket) {
        if (strcmp(claim->key, key) == 0)
            break;
    }
    return claim;
}

struct claim *ledger_find_reservation(const struct ledger *ledger, const char *job)
{
    struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (claim->reservation && strcmp(claim->job, job) == 0)
            break;
    }
    return claim;
}

struct claim *ledger_next_of_owner(const struct ledger *ledger, pid_t pid, struct claim *last)
{
    struct claim *claim =
        last ? TAILQ_NEXT(last, of_owner) : TAILQ_FIRST(&ledger->by_owner[bucket_of_owner(pid)]);
    while (claim && claim->owner.pid != pid)
        claim = TAILQ_NEXT(claim, of_owner);
    return claim;
}

bool ledger_has_nested(const struct ledger *ledger, const struct claim *parent)
{
    if (!parent->has_had_children)
        return false;
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (claim->parent == parent)
            return true;
    }
    return ledger_has_waiter_in(ledger, parent);
}

bool ledger_has_waiter_in(const struct ledger *ledger, const struct claim *parent)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->waiting, link) {
        if (claim->parent == parent)
            return true;
    }
    return false;
}

bool ledger_same_job(const struct claim *a, const struct claim *b)
{
    return a->uid == b->uid && a->parent == b->parent && strcmp(a->job, b->job) == 0;
}

static const struct claim *find_of_sweep(const struct claim *from, const struct claim *claim)
{
    while (from && !(from->request.yields && ledger_same_job(from, claim)))
        from = TAILQ_NEXT(from, link);
    return from;
}

bool ledger_is_later_of_sweep(const struct ledger *ledger, const struct claim *claim)
{
    return claim->request.yields && find_of_sweep(TAILQ_FIRST(&ledger->granted), claim) != claim;
}

const struct claim *ledger_next_of_sweep(const struct claim *claim)
{
    return claim->request.yields ? find_of_sweep(TAILQ_NEXT(claim, link), claim) : NULL;
}

size_t ledger_cores_of_job(const struct ledger *ledger, const struct claim *claim)
{
    size_t count = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (ledger_same_job(holder, claim))
            count += pin_topo_count_cores(ledger->topo, holder->placement.cpus);
    }
    return count;
}
