#include "daemon/host/members.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/ledger/nesting.h"
#include "libpin/sys/proc.h"

static bool has_reservation(const struct ledger *ledger, uid_t uid)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (claim->reservation && claim->uid == uid)
            return true;
    }
    return false;
}

pid_t members_next_candidate(const struct ledger *ledger, DIR *proc, uid_t *uid)
{
    for (pid_t pid; (pid = pin_proc_next(proc));) {
        *uid = pin_proc_owner(pid);
        if (has_reservation(ledger, *uid))
            return pid;
    }
    return 0;
}

/* The nearest that the process or an ancestor has made. */
static struct claim *claim_around(const struct ledger *ledger, pid_t pid)
{
    return nesting_by_ancestry(ledger, pid, pid).claim;
}

struct claim *members_reservation_of(const struct ledger *ledger, pid_t pid)
{
    struct claim *claim = nesting_reservation_of(ledger, pid) ?: claim_around(ledger, pid);
    while (claim && !claim->reservation)
        claim = claim->parent;
    return claim;
}

static bool is_under_pinrun(pid_t pid)
{
    char program[PATH_MAX];
    for (int i = 0; pid > 0 && i < NESTING_MAX_GENERATIONS; i++, pid = pin_proc_parent(pid)) {
        if (pin_proc_program(pid, program) == 0 && strcmp(basename(program), "pinrun") == 0)
            return true;
    }
    return false;
}

bool members_is_placed_by_pin(const struct ledger *ledger, pid_t pid)
{
    return claim_around(ledger, pid) || is_under_pinrun(pid);
}

size_t members_count_running(pid_t pid)
{
    DIR *threads = pin_proc_threads(pid);
    struct pin_proc info;
    size_t count = 0;
    for (pid_t thread; (thread = pin_proc_next(threads));)
        count += pin_proc_read(thread, &info) == 0 && info.state == 'R';
    if (threads)
        closedir(threads);
    return count;
}

static bool is_stopped(pid_t pid)
{
    struct pin_proc info;
    return pin_proc_read(pid, &info) == 0 && info.state == 'T';
}

static bool is_running(pid_t pid)
{
    return members_count_running(pid) > 0;
}

static unsigned position_of(const struct ledger *ledger, const struct claim *wanted)
{
    unsigned position = 0;
    for (const struct claim *claim = TAILQ_FIRST(&ledger->granted); claim != wanted;
         claim = TAILQ_NEXT(claim, link))
        position++;
    return position;
}

/* The reservations, by their positions among the granted claims, of which a process passes the
 * test. The caller frees the result, which is NULL if memory ran out. */
static hwloc_bitmap_t find_with_member(const struct ledger *ledger, bool (*test)(pid_t))
{
    hwloc_bitmap_t found = hwloc_bitmap_alloc();
    DIR *proc = found ? opendir("/proc") : NULL;
    uid_t uid;
    for (pid_t pid; (pid = members_next_candidate(ledger, proc, &uid));) {
        const struct claim *reservation = test(pid) ? members_reservation_of(ledger, pid) : NULL;
        if (reservation)
            hwloc_bitmap_set(found, position_of(ledger, reservation));
    }
    if (proc)
        closedir(proc);
    return found;
}

bool members_any_entrant(const struct claim *reservation)
{
    for (size_t i = 0; i < reservation->nentrants; i++) {
        if (process_is_alive(&reservation->entrants[i]))
            return true;
    }
    return false;
}

static bool has_entrants(const struct ledger *ledger)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (claim->nentrants > 0)
            return true;
    }
    return false;
}

bool members_note_suspended(const struct ledger *ledger)
{
    hwloc_bitmap_t stopped = has_entrants(ledger) ? find_with_member(ledger, is_stopped) : NULL;
    hwloc_bitmap_t running =
        stopped && !hwloc_bitmap_iszero(stopped) ? find_with_member(ledger, is_running) : NULL;
    bool changed = false;
    unsigned position = 0;
    struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        bool suspended = running && hwloc_bitmap_isset(stopped, position) &&
                         !hwloc_bitmap_isset(running, position);
        position++;
        if (!claim->reservation)
            continue;
        changed |= claim->is_idle != suspended;
        claim->is_idle = suspended;
    }
    hwloc_bitmap_free(stopped);
    hwloc_bitmap_free(running);
    return changed;
}
