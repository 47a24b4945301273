#include "daemon/ledger/nesting.h"

#include <stdlib.h>
#include <string.h>

#include "libpin/sys/proc.h"

static bool can_enclose(const struct claim *claim)
{
    return !hwloc_bitmap_iszero(claim->placement.cpus);
}

bool process_is_alive(const struct process_id *process)
{
    struct pin_proc info;
    return pin_proc_read(process->pid, &info) == 0 && info.started == process->started;
}

/* The latest, should a process have entered several. */
static struct claim *entered_by(const struct ledger *ledger, pid_t pid)
{
    struct claim *claim, *found = NULL;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        for (size_t i = 0; i < claim->nentrants; i++) {
            if (claim->entrants[i].pid == pid && process_is_alive(&claim->entrants[i]))
                found = claim;
        }
    }
    return found;
}

struct claim *nesting_reservation_of(const struct ledger *ledger, pid_t pid)
{
    struct pin_proc info;
    struct claim *found = NULL;
    for (int i = 0; !found && i < NESTING_MAX_GENERATIONS && pin_proc_read(pid, &info) == 0;
         i++, pid = info.parent) {
        if (!(found = entered_by(ledger, pid)))
            found = entered_by(ledger, info.session);
    }
    return found;
}

static struct enclosure whole(struct claim *claim)
{
    return (struct enclosure){claim, claim ? claim->placement.cpus : NULL};
}

static struct enclosure made_by(const struct ledger *ledger, pid_t owner, pid_t child)
{
    for (struct claim *claim = NULL; (claim = ledger_next_of_owner(ledger, owner, claim));) {
        if (!can_enclose(claim) || !process_is_alive(&claim->owner))
            continue;
        for (size_t i = 0; i < claim->nranks; i++) {
            if (claim->ranks[i].pid == child)
                return (struct enclosure){claim, claim->placement.domains[i].cpus};
        }
        return whole(claim);
    }
    struct claim *reservation = entered_by(ledger, child);
    return whole(reservation ? reservation : entered_by(ledger, owner));
}

struct enclosure nesting_by_ancestry(const struct ledger *ledger, pid_t pid, pid_t parent)
{
    struct enclosure found = {0};
    for (int i = 0; i < NESTING_MAX_GENERATIONS && parent > 0 && !TAILQ_EMPTY(&ledger->granted);
         i++) {
        if ((found = made_by(ledger, parent, pid)).claim)
            break;
        pid = parent;
        parent = pin_proc_parent(pid);
    }
    return found;
}

static struct enclosure rank_numbered(struct claim *claim, const char *rank)
{
    for (size_t i = 0; *rank && i < claim->nranks; i++) {
        if (claim->ranks[i].rank == strtol(rank, NULL, 10))
            return (struct enclosure){claim, claim->placement.domains[i].cpus};
    }
    return whole(claim);
}

static struct enclosure by_name(const struct ledger *ledger, uid_t uid, json_object *message)
{
    const char *job = pin_get_text(message, "inside_job", NULL);
    struct claim *claim = *job ? TAILQ_FIRST(&ledger->granted) : NULL;
    for (; claim; claim = TAILQ_NEXT(claim, link)) {
        if (strcmp(claim->job, job) == 0 && claim->uid == uid && can_enclose(claim))
            return rank_numbered(claim, pin_get_text(message, "inside_rank", NULL));
    }
    claim = ledger_find_reservation(ledger, pin_get_text(message, "inside_batch", NULL));
    return whole(claim && claim->uid == uid ? claim : NULL);
}

static struct enclosure find_enclosure(const struct ledger *ledger, const struct claim *claim,
                                       json_object *message)
{
    pid_t owner = claim->owner.pid;
    struct enclosure found = nesting_by_ancestry(ledger, owner, pin_proc_parent(owner));
    struct enclosure named = by_name(ledger, claim->uid, message);
    if (!found.claim)
        return named;
    if (found.claim->uid != claim->uid && claim->uid != 0)
        return named;
    /* A rank can get here before its pid does, and then only the name tells which it is. */
    bool rank_is_unknown = found.cpus == found.claim->placement.cpus;
    return rank_is_unknown && found.claim == named.claim ? named : found;
}

int nesting_set_parent(const struct ledger *ledger, struct claim *claim, json_object *message,
                       struct pin_error *err)
{
    if (TAILQ_EMPTY(&ledger->granted))
        return 0;
    struct enclosure found = find_enclosure(ledger, claim, message);
    if (!found.claim)
        return 0;

    struct pin_request *request = &claim->request;
    if (request->allowed && !hwloc_bitmap_intersects(request->allowed, found.cpus))
        return 0; /* it has left that job's CPUs */
    claim->parent = found.claim;
    if (!request->allowed)
        request->allowed = hwloc_bitmap_alloc_full();
    if (!request->allowed || pin_set_keep(request->allowed, found.cpus) < 0)
        return pin_fail_memory(err);
    return 0;
}
