#include "daemon/ledger/order.h"

#include <stdlib.h>
#include <string.h>

#include "libpin/client/ask.h"

/* A job that has been granted may yet give its cores back, to wait for another host. Its word that
 * it has started can get lost, so it is not awaited for longer than this. */
enum { STARTING_MS = 2000 };

/* Waiters come to a daemon that has no record of them in any order, each when it next asks. */
enum { RETURNING_MS = PIN_ASK_AGAIN_MS + 1000 };

/* A job in the foreground is passed only by a promotion that it has seen, and if it waits at all.
 */
static bool is_passed_by_promotion(const struct claim *claim, const struct claim *promoted)
{
    return claim->turn.detached || claim->turn.promoted ||
           (claim->ticket < promoted->turn.promoted_before &&
            claim->when_full != PIN_WHEN_FULL_SHARE);
}

static int compare(const struct claim *one, const struct claim *other)
{
    return PIN_COMPARE(other->turn.promoted, one->turn.promoted)
               ?: PIN_COMPARE(one->turn.detached, other->turn.detached)
                      ?: strcmp(one->job, other->job);
}

bool order_precedes(const struct claim *one, const struct claim *other)
{
    if (ledger_same_job(one, other))
        return false;
    if (one->turn.promoted > other->turn.promoted)
        return is_passed_by_promotion(other, one);
    return one->turn.detached && other->turn.detached && compare(one, other) < 0;
}

static bool can_hold_others(const struct claim *claim, int64_t now)
{
    return (claim->turn.detached || claim->turn.promoted) &&
           (!claim->granted || (claim->ranks[0].pid == 0 && now - claim->since < STARTING_MS));
}

/* In a list with one claim for each user and parent: where this claim's is, or the list's end. */
static struct claim **find_first(struct claim **firsts, const struct claim *claim)
{
    while (*firsts && ((*firsts)->uid != claim->uid || (*firsts)->parent != claim->parent))
        firsts = &(*firsts)->next_first;
    return firsts;
}

static void add_if_first(struct claim **firsts, struct claim *claim, int64_t now)
{
    struct claim **first = can_hold_others(claim, now) ? find_first(firsts, claim) : NULL;
    if (!first || (*first && compare(*first, claim) <= 0))
        return;
    claim->next_first = *first ? (*first)->next_first : NULL;
    *first = claim;
}

static struct claim *list_firsts(const struct ledger *ledger, int64_t now)
{
    struct claim *firsts = NULL, *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special)
        add_if_first(&firsts, claim, now);
    TAILQ_FOREACH (claim, &ledger->waiting, link)
        add_if_first(&firsts, claim, now);
    return firsts;
}

static bool awaits_others(const struct claim *waiter, int64_t now)
{
    return waiter->turn.detached && waiter->turn.was_queued && now - waiter->since < RETURNING_MS;
}

bool order_review(struct ledger *ledger, int64_t now)
{
    struct claim *firsts = list_firsts(ledger, now), *waiter;
    bool has_changed = false;
    TAILQ_FOREACH (waiter, &ledger->waiting, link) {
        const struct claim *first = *find_first(&firsts, waiter);
        bool is_held = (first && order_precedes(first, waiter)) || awaits_others(waiter, now);
        has_changed |= is_held != waiter->turn.advice.held;
        turn_set_held(&waiter->turn, is_held);
    }
    if (has_changed)
        ledger_forget_stuck(ledger);
    return has_changed;
}

const struct claim *order_first(const struct ledger *ledger, const struct claim *waiter,
                                int64_t now)
{
    struct claim *firsts = list_firsts(ledger, now);
    const struct claim *first = *find_first(&firsts, waiter);
    return first && order_precedes(first, waiter) ? first : NULL;
}

struct place {
    const struct claim *claim;
    size_t index;
};

static int compare_owners(const struct claim *one, const struct claim *other)
{
    return PIN_COMPARE(one->uid, other->uid)
               ?: PIN_COMPARE((uintptr_t)one->parent, (uintptr_t)other->parent);
}

static int by_index(const void *left, const void *right)
{
    const struct place *one = left, *other = right;
    return compare_owners(one->claim, other->claim) ?: PIN_COMPARE(one->index, other->index);
}

static int by_order(const void *left, const void *right)
{
    const struct place *one = left, *other = right;
    return compare_owners(one->claim, other->claim)
               ?: compare(one->claim, other->claim) ?: by_index(left, right);
}

const struct claim **order_list_waiters(const struct ledger *ledger)
{
    const struct claim **list = calloc(ledger->nwaiting + 1, sizeof *list), *waiter;
    struct place *places = list ? calloc(2 * ledger->nwaiting + 1, sizeof *places) : NULL;
    if (!places) {
        free(list);
        return NULL;
    }
    size_t count = 0, index = 0;
    TAILQ_FOREACH (waiter, &ledger->waiting, link) {
        if (waiter->turn.detached || waiter->turn.promoted)
            places[count++] = (struct place){waiter, index};
        list[index++] = waiter;
    }
    struct place *ordered = memcpy(places + count, places, count * sizeof *places);
    qsort(places, count, sizeof *places, by_index);
    qsort(ordered, count, sizeof *ordered, by_order);
    for (size_t i = 0; i < count; i++)
        list[places[i].index] = ordered[i].claim;
    free(places);
    return list;
}
