/* Carrying a batch job's threads over to its reservation's new CPUs. */
#include <stdlib.h>

#include "daemon/host/cgroup.h"
#include "daemon/host/confine.h"
#include "daemon/host/members.h"
#include "daemon/host/strays.h"
#include "daemon/ledger/nesting.h"
#include "libpin/sys/proc.h"

/* A thread that has not been moved yet can start one that inherits its mask. */
enum { MAX_PASSES = 4 };

struct move {
    const struct ledger *ledger;
    const struct claim *reservation;
    hwloc_const_bitmap_t from, to;
    bool resizes_cgroup; /* which replaces even the masks that are to stay */
    struct binding {
        struct process_id thread;
        hwloc_bitmap_t mask;
    } * bindings;
    size_t nbindings;
};

/* Root may have entered a process that is not, or not yet, the user's. */
static bool has_entered(const struct claim *reservation, pid_t pid)
{
    for (size_t i = 0; i < reservation->nentrants; i++) {
        if (reservation->entrants[i].pid == pid)
            return process_is_alive(&reservation->entrants[i]);
    }
    return false;
}

static bool belongs(const struct move *move, pid_t pid)
{
    const struct claim *reservation = move->reservation;
    if (pin_proc_owner(pid) != reservation->uid && !has_entered(reservation, pid))
        return false;
    if (reservation->enforcement == ENFORCEMENT_CGROUP && cgroup_holds(reservation->key, pid))
        return true;
    const struct claim *own = members_reservation_of(move->ledger, pid);
    if (!own)
        return strays_lives_in(move->ledger, pid, reservation, move->from);
    return own == reservation &&
           (has_entered(reservation, pid) || pin_proc_is_wholly(pid, reservation->uid));
}

/* The mask that the thread is to get, or NULL if it needs none. The caller frees it. */
static hwloc_bitmap_t new_mask(const struct move *move, pid_t thread)
{
    hwloc_bitmap_t old = hwloc_bitmap_alloc();
    hwloc_bitmap_t mask = old && pin_affinity_get(thread, old) == 0 ? hwloc_bitmap_dup(old) : NULL;
    bool needed = mask && pin_set_map(mask, move->from, move->to) == 0 &&
                  (hwloc_bitmap_isincluded(mask, move->to) || !hwloc_bitmap_copy(mask, move->to)) &&
                  (move->resizes_cgroup || !hwloc_bitmap_isequal(mask, old));
    hwloc_bitmap_free(old);
    if (needed)
        return mask;
    hwloc_bitmap_free(mask);
    return NULL;
}

/* If memory runs out, the cgroup or the patrol still brings the thread onto the new CPUs. */
static void plan_thread(struct move *move, pid_t thread)
{
    struct pin_proc info;
    hwloc_bitmap_t mask = pin_proc_read(thread, &info) == 0 ? new_mask(move, thread) : NULL;
    struct binding *all =
        mask ? reallocarray(move->bindings, move->nbindings + 1, sizeof *all) : NULL;
    if (!all) {
        hwloc_bitmap_free(mask);
        return;
    }
    move->bindings = all;
    all[move->nbindings++] = (struct binding){{thread, info.started}, mask};
}

static void plan_process(struct move *move, pid_t pid)
{
    if (!belongs(move, pid))
        return;
    DIR *threads = pin_proc_threads(pid);
    for (pid_t thread; (thread = pin_proc_next(threads));)
        plan_thread(move, thread);
    if (threads)
        closedir(threads);
}

static void plan(struct move *move)
{
    DIR *proc = opendir("/proc");
    for (pid_t pid; (pid = pin_proc_next(proc));)
        plan_process(move, pid);
    if (proc)
        closedir(proc);
}

/* Empties the plan, and returns how many threads it has bound. */
static size_t apply(struct move *move)
{
    size_t bound = 0;
    while (move->nbindings > 0) {
        const struct binding *binding = &move->bindings[--move->nbindings];
        bound += process_is_alive(&binding->thread) &&
                 pin_affinity_set(binding->thread.pid, binding->mask) == 0;
        hwloc_bitmap_free(binding->mask);
    }
    return bound;
}

void confine_move(const struct ledger *ledger, const struct claim *reservation, int subtree,
                  hwloc_const_bitmap_t from)
{
    if (!confine_is_ours(reservation))
        return;
    struct move move = {ledger, reservation, from, reservation->placement.cpus,
                        .resizes_cgroup = subtree >= 0};
    plan(&move);
    if (move.resizes_cgroup)
        cgroup_resize(subtree, reservation->key, move.to);
    move.resizes_cgroup = false;
    for (int pass = 1; apply(&move) > 0 && pass < MAX_PASSES; pass++)
        plan(&move);
    free(move.bindings);
}
