#include "daemon/ledger.h"

#include <stdlib.h>
#include <string.h>

int ledger_init(struct ledger *ledger, const struct pin_topo *topo, struct pin_error *err)
{
    *ledger = (struct ledger){.topo = topo, .next_ticket = 1};
    TAILQ_INIT(&ledger->granted);
    TAILQ_INIT(&ledger->waiting);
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
    free(ledger->vacancies);
    *ledger = (struct ledger){0};
}

/* Moves the user's oldest waiter under `parent` behind the other users' oldest. */
static void promote(struct ledger *ledger, uid_t uid, const struct claim *parent)
{
    struct claim *last_first = NULL, *oldest;
    TAILQ_FOREACH (oldest, &ledger->waiting, link) {
        if (oldest->uid == uid && oldest->parent == parent && !oldest->request.yields)
            break;
        if (oldest->first_of_user)
            last_first = oldest;
    }
    if (!oldest || oldest->first_of_user)
        return;
    oldest->first_of_user = true;
    TAILQ_REMOVE(&ledger->waiting, oldest, link);
    if (last_first)
        TAILQ_INSERT_AFTER(&ledger->waiting, last_first, oldest, link);
    else
        TAILQ_INSERT_HEAD(&ledger->waiting, oldest, link);
}

static void enqueue(struct ledger *ledger, struct claim *claim)
{
    TAILQ_INSERT_TAIL(&ledger->waiting, claim, link);
    ledger->nwaiting++;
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
    if (claim->parent)
        claim->parent->has_had_children = true;
}

void ledger_admit(struct ledger *ledger, struct claim *claim, int64_t now)
{
    add_to_index(ledger, claim);
    claim->ticket = ledger->next_ticket++;
    claim->since = now;
    enqueue(ledger, claim);
}

void ledger_restore(struct ledger *ledger, struct claim *claim, int64_t now)
{
    add_to_index(ledger, claim);
    ledger->next_ticket = MAX(ledger->next_ticket, claim->ticket + 1);
    if (claim->granted) {
        TAILQ_INSERT_TAIL(&ledger->granted, claim, link);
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
    TAILQ_INSERT_TAIL(&ledger->granted, claim, link);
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
            if (claim->parent == from)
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
    if (claim->granted) {
        TAILQ_REMOVE(&ledger->granted, claim, link);
        vacate(ledger, claim->placement.cpus, now);
        PIN_FOREACH (gpu, claim->placement.gpus) {
            if (gpu < LEDGER_KEPT_GPUS)
                ledger->gpu_vacancies[gpu] = (struct vacancy){ledger->next_ticket, now};
        }
    } else {
        dequeue(ledger, claim);
    }
    ledger_reparent(ledger, claim, claim->parent);
    LIST_REMOVE(claim, in_bucket);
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
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (claim->reservation && strcmp(claim->job, job) == 0)
            break;
    }
    return claim;
}

bool ledger_has_nested(const struct ledger *ledger, const struct claim *parent)
{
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
