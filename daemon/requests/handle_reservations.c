/* The requests about reservations: reserve, release and enter. A reservation is a claim that root
 * makes for a batch job. It never waits, and has no lifeline, since the job may have no process
 * here for hours. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/host/cgroup.h"
#include "daemon/host/confine.h"
#include "daemon/host/locks.h"
#include "daemon/host/members.h"
#include "daemon/ledger/store.h"
#include "daemon/node/blockers.h"
#include "daemon/node/rebalance.h"
#include "daemon/node/scheduler.h"
#include "daemon/node/sharing.h"
#include "daemon/requests/handlers.h"
#include "daemon/util/log.h"
#include "libpin/sys/proc.h"

/* Returns -1 unless the message names a job. */
static int read_job(struct call *call, char job[PIN_NAME_SIZE])
{
    const char *given = pin_get_text(call->message, "job", &call->err);
    snprintf(job, PIN_NAME_SIZE, "%s", given);
    if (*job && strcmp(pin_make_printable(job), given) == 0)
        return 0;
    return pin_fail(&call->err, PIN_INVALID, "a job's id is 1 to %d printable bytes",
                    PIN_NAME_SIZE - 1);
}

/* Removes reservations that are not on the batch system's list of jobs, since an epilogue may never
 * run. Jobs newer than the list stay. Nothing is killed, since the list can be wrong. */
static void drop_ended_jobs(struct call *call, const char *current_job)
{
    json_object *alive = pin_get(call->message, "alive");
    if (!json_object_is_type(alive, json_type_array))
        return;
    int64_t listed_at = pin_get_int(call->message, "alive_at", INT64_MAX, NULL);
    for (struct claim *claim = TAILQ_FIRST(&call->node->ledger.granted), *next; claim;
         claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (!claim->reservation || claim->since >= listed_at ||
            strcmp(claim->job, current_job) == 0 || pin_json_lists(alive, claim->job))
            continue;
        LOG("job %s has ended without its epilogue", claim->job);
        node_remove(call->node, claim);
    }
    if (call->node->cgroup >= 0)
        cgroup_tidy(call->node->cgroup);
}

static int read_size(struct call *call, struct pin_group *group)
{
    struct pin_error *err = &call->err;
    *group = (struct pin_group){
        .nranks = 1,
        .order = PIN_ORDER_PACKED,
        .width = (size_t)pin_get_int(call->message, "slots", PIN_MAX_CPUS, err),
        .unit = call->node->config.slot_is_thread ? PIN_UNIT_THREAD : PIN_UNIT_CORE};
    if (*pin_get_text(call->message, "cpus", err)) {
        if (!(group->named = calloc(1, sizeof *group->named)))
            return pin_fail_memory(err);
        group->nnamed = 1;
        group->named->numbers = pin_get_set(call->message, "cpus", err);
    } else if (group->width == 0 && !err->code) {
        pin_fail(err, PIN_INVALID, "a reservation needs a number of slots, or CPUs");
    }
    return err->code ? -1 : 0;
}

static enum enforcement enforcement_for(const struct call *call)
{
    if (pin_get_bool(call->message, "adopted", NULL))
        return ENFORCEMENT_BATCH;
    return node_enforcement(call->node);
}

static struct claim *read_reservation(struct call *call, const char job[PIN_NAME_SIZE])
{
    struct claim *claim = claim_new(&call->err);
    if (!claim)
        return NULL;
    pin_random_token(claim->key, sizeof claim->key);
    memcpy(claim->job, job, sizeof claim->job);
    claim->uid = (uid_t)pin_get_int(call->message, "for_uid", UINT_MAX, &call->err);
    claim->reservation = true;
    claim->enforcement = enforcement_for(call);
    claim->when_full = PIN_WHEN_FULL_SHARE;
    claim->ranks = calloc(claim->nranks = 1, sizeof *claim->ranks);
    claim->request = (struct pin_request){.groups = calloc(1, sizeof(struct pin_group)),
                                          .crowding = PIN_CROWDING_ALLOW};
    claim->request.ngroups = claim->request.groups != NULL;
    if (!claim->ranks || !claim->request.groups)
        pin_fail_memory(&call->err);
    else if (read_size(call, claim->request.groups) == 0)
        return claim;
    claim_free(claim);
    return NULL;
}

static size_t count_slots(const struct node *node, hwloc_const_bitmap_t cpus)
{
    return node->config.slot_is_thread ? (size_t)hwloc_bitmap_weight(cpus)
                                       : pin_topo_count_cores(node->topo, cpus);
}

/* An exclusive job gets all slots but those of running jobs: not every scheduler keeps others off
 * its node. */
static int widen_to_node(const struct node *node, struct claim *claim)
{
    hwloc_bitmap_t left = hwloc_bitmap_dup(node->topo->cpus);
    int result = left ? pin_set_remove(left, node->drains.cpus) : -1;
    if (result == 0 && claim->request.excluded)
        result = pin_set_remove(left, claim->request.excluded);
    const struct claim *other;
    TAILQ_FOREACH (other, &node->ledger.holdings.special, in_special) {
        if (result == 0 && other->reservation && !claim_is_suspended(other) &&
            strcmp(other->job, claim->job) != 0)
            result = pin_set_remove(left, other->placement.cpus);
    }
    struct pin_group *group = claim->request.groups;
    if (result == 0)
        group->width = MAX(group->width, count_slots(node, left));
    hwloc_bitmap_free(left);
    return result;
}

static int adjust_size(struct call *call, struct claim *claim)
{
    const struct claim *old = ledger_find_reservation(&call->node->ledger, claim->job);
    struct pin_group *group = claim->request.groups;
    if (group->nnamed)
        return 0;
    claim->request.excluded = call->node->backend->read_isolated_cpus();
    /* A job's later hooks may know less of its size than the first did. */
    if (old && old->uid == claim->uid && pin_get_bool(call->message, "keeps_size", NULL))
        group->width = MAX(group->width, old->request.groups->width);
    else if (pin_get_bool(call->message, "exclusive", NULL) && widen_to_node(call->node, claim) < 0)
        return pin_fail_memory(&call->err);
    return 0;
}

/* Restricts the claim to hardware threads that no reservation has, if those are enough. */
static int narrow_to_unreserved(const struct node *node, struct claim *claim)
{
    const struct pin_group *group = claim->request.groups;
    hwloc_bitmap_t left = hwloc_bitmap_dup(node->topo->cpus);
    int result = left ? 0 : -1;
    const struct claim *other;
    TAILQ_FOREACH (other, &node->ledger.holdings.special, in_special) {
        if (result == 0 && other->reservation)
            result = pin_set_remove(left, other->placement.cpus);
    }
    if (result == 0 && claim->off_limits)
        result = pin_set_remove(left, claim->off_limits);
    if (result == 0 && claim->request.excluded)
        result = pin_set_remove(left, claim->request.excluded);
    if (result == 0 && (group->nnamed ? hwloc_bitmap_isincluded(group->named->numbers, left)
                                      : count_slots(node, left) >= group->width))
        claim->request.allowed = left;
    else
        hwloc_bitmap_free(left);
    return result;
}

static bool has_suspended_job(const struct ledger *ledger)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (claim_is_suspended(claim))
            return true;
    }
    return false;
}

static void presume_suspended(const struct ledger *ledger, bool presumed)
{
    struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (claim->reservation)
            claim->is_idle = presumed && !members_any_entrant(claim);
    }
}

/* A job with no process on this host may be suspended unseen, so it is the next best to share with.
 */
static int grant(struct node *node, struct claim *reservation, struct pin_error *err)
{
    if (narrow_to_unreserved(node, reservation) < 0)
        return pin_fail_memory(err);
    if (scheduler_scan(node, reservation, err) < 0)
        return -1;
    if (has_suspended_job(&node->ledger))
        return scheduler_grant(node, reservation, err);
    presume_suspended(&node->ledger, true);
    int result = scheduler_grant(node, reservation, err);
    presume_suspended(&node->ledger, false);
    return result;
}

/* The job keeps its processes, its launches and its cgroup. Its record is
 * replaced in one step, and it keeps its old cores if that fails. Removes one of the two. */
static int replace(struct node *node, struct claim *old, struct claim *new, struct pin_error *err)
{
    memcpy(new->key, old->key, sizeof new->key);
    ledger_admit(&node->ledger, new, pin_now());
    new->ticket = old->ticket; /* it has to be restored before its launches */
    if (old->enforcement == ENFORCEMENT_AFFINITY && new->enforcement == ENFORCEMENT_CGROUP)
        new->enforcement = ENFORCEMENT_AFFINITY; /* only the patrol moves those who have entered */
    new->entrants = old->entrants;
    new->nentrants = old->nentrants;

    hwloc_bitmap_t held = old->placement.cpus;
    locks_drop(&old->locks);
    old->placement.cpus = hwloc_bitmap_alloc();
    int result = old->placement.cpus ? grant(node, new, err) : pin_fail_memory(err);
    hwloc_bitmap_free(old->placement.cpus);
    old->placement.cpus = held;
    if (result == 0)
        ledger_reparent(&node->ledger, old, new);
    else
        old->locks = locks_take(node->lock_file, held);

    struct claim *discarded = result == 0 ? old : new;
    discarded->entrants = NULL;
    discarded->nentrants = 0;
    discarded->key[0] = '\0'; /* the record is the other's */
    node_remove(node, discarded);
    return result;
}

static struct claim *resize(struct node *node, struct claim *old, struct claim *new,
                            struct pin_error *err)
{
    hwloc_bitmap_t from = hwloc_bitmap_dup(old->placement.cpus);
    if (!from) {
        claim_free(new);
        pin_fail_memory(err);
        return NULL;
    }
    int result = replace(node, old, new, err);
    if (result == 0)
        confine_move(&node->ledger, new, node->cgroup, from);
    hwloc_bitmap_free(from);
    return result == 0 ? new : NULL;
}

static bool is_repeat(const struct claim *old, const struct claim *new)
{
    return old->uid == new->uid &&
           (old->enforcement == ENFORCEMENT_BATCH) == (new->enforcement == ENFORCEMENT_BATCH) &&
           (new->request.groups->nnamed
                ? hwloc_bitmap_isequal(new->request.groups->named->numbers, old->placement.cpus)
                : new->request.groups->width == old->request.groups->width);
}

/* Takes over `new`, and returns the reservation that now stands. */
static struct claim *establish(struct node *node, struct claim *new, struct pin_error *err)
{
    struct claim *old = ledger_find_reservation(&node->ledger, new->job);
    if (old && is_repeat(old, new)) {
        claim_free(new);
        old->since = pin_now(); /* the id may be a new job's, which an older list cannot name */
        store_save(node->store, old, NULL);
        sharing_begin(node, old); /* the daemon that stored it may have died before telling */
        return old;
    }
    if (scheduler_fit(node, new, err) < 0) {
        claim_free(new);
        return NULL;
    }
    if (old && old->uid == new->uid)
        return resize(node, old, new, err);
    ledger_admit(&node->ledger, new, pin_now());
    if (old) /* its id has been given to another user's job */
        node_remove(node, old);
    if (grant(node, new, err) == 0)
        return new;
    node_remove(node, new);
    return NULL;
}

static json_object *warning_about(const struct node *node, const struct claim *reservation)
{
    size_t asked = reservation->request.groups->width;
    size_t got = count_slots(node, reservation->placement.cpus);
    struct drains_note drained =
        drains_describe(&node->drains, got < asked ? NULL : reservation->placement.cpus);
    char text[256] = "";
    if (got < asked && *drained.text)
        snprintf(text, sizeof text, "asks for %zu slots, but this node has %zu without the %s",
                 asked, got, drained.text);
    else if (got < asked && reservation->request.excluded)
        snprintf(text, sizeof text,
                 "asks for %zu slots, but this node has %zu without the CPUs of isolcpus (%.100s); "
                 "give the batch system that number",
                 asked, got, pin_set_text(reservation->request.excluded).text);
    else if (got < asked)
        snprintf(text, sizeof text, "asks for %zu slots, but this node has %zu%s", asked, got,
                 node->config.slot_is_thread
                     ? ""
                     : "; if slots are hardware threads, give pind --slot thread");
    else if (*drained.text)
        snprintf(text, sizeof text, "holds the %s", drained.text);
    return pin_json_text(text);
}

json_object *handle_reserve(struct call *call)
{
    char job[PIN_NAME_SIZE], sharers[BLOCKERS_SIZE] = "";
    struct claim *claim = read_job(call, job) == 0 ? read_reservation(call, job) : NULL;
    if (!claim)
        return NULL;
    drop_ended_jobs(call, job);
    if (members_note_suspended(&call->node->ledger))
        rebalance_soon(call->node);
    if (adjust_size(call, claim) < 0) {
        claim_free(claim);
        return NULL;
    }
    if (!(claim = establish(call->node, claim, &call->err)))
        return NULL;
    /* Also for a repeat, since the daemon that stored it may have died just then. */
    if (call->node->cgroup >= 0)
        cgroup_resize(call->node->cgroup, claim->key, claim->placement.cpus);
    node_patrol_soon(call->node);
    call->err.code = PIN_OK; /* from here only memory can fail */
    if (claim->shared)
        blockers_describe(call->node, claim, sharers);
    return PIN_OBJECT({"cpus", pin_json_set(claim->placement.cpus)},
                      {"warning", warning_about(call->node, claim)},
                      {"shared", pin_json_bool(*sharers != '\0')},
                      {"reason", pin_json_text(sharers)});
}

json_object *handle_release(struct call *call)
{
    char job[PIN_NAME_SIZE];
    if (read_job(call, job) < 0)
        return NULL;
    struct claim *reservation = ledger_find_reservation(&call->node->ledger, job);
    if (reservation && call->node->cgroup >= 0)
        cgroup_remove(call->node->cgroup, reservation->key);
    if (reservation)
        node_remove(call->node, reservation);
    return json_object_new_object();
}

static int check_entry(struct call *call, const struct claim *reservation, const char *job,
                       pid_t pid)
{
    uid_t uid = call->exchange->peer.uid;
    if (!reservation)
        return pin_fail(&call->err, PIN_INVALID,
                        "job %s has no reservation here; see 'pinctl status'", job);
    if (pin_get_bool(call->message, "as_user", NULL) && uid == 0) /* the user chose the pid */
        uid = reservation->uid;
    if (uid != 0 && uid != reservation->uid)
        return pin_fail(&call->err, PIN_INVALID,
                        "job %s is another user's; only that user and root may enter it", job);
    if (uid != 0 && !pin_proc_is_wholly(pid, uid))
        return pin_fail(&call->err, PIN_INVALID,
                        "process %d is not yours; only root may move another's", pid);
    return 0;
}

static bool has_parents_mask(pid_t pid)
{
    hwloc_bitmap_t own = hwloc_bitmap_alloc(), parents = hwloc_bitmap_alloc();
    bool same = own && parents && pin_affinity_get(pid, own) == 0 &&
                pin_affinity_get(pin_proc_parent(pid), parents) == 0 &&
                hwloc_bitmap_isequal(own, parents);
    hwloc_bitmap_free(own);
    hwloc_bitmap_free(parents);
    return same;
}

/* Whether the mask of a process that is about to enter comes from a daemon, such as pbs_mom under
 * CPUAffinity=, and is no binding that the job or its batch system chose. */
static bool has_daemons_mask(const struct call *call, const struct claim *reservation, pid_t pid)
{
    if (!call->node->backend->has_real_cpus ||
        members_reservation_of(&call->node->ledger, pid) == reservation)
        return false;
    if (!confine_is_ours(reservation) && !pin_get_bool(call->message, "unbound", NULL))
        return false;
    return !pin_get_bool(call->message, "as_user", NULL) || has_parents_mask(pid);
}

json_object *handle_enter(struct call *call)
{
    struct node *node = call->node;
    char job[PIN_NAME_SIZE];
    pid_t pid = (pid_t)pin_get_int(call->message, "pid", INT_MAX, NULL);
    if (read_job(call, job) < 0)
        return NULL;
    struct claim *reservation = ledger_find_reservation(&node->ledger, job);
    if (check_entry(call, reservation, job, pid) < 0)
        return NULL;
    bool widens = has_daemons_mask(call, reservation, pid);
    if (confine_process(reservation, node->cgroup, pid, &call->err) < 0)
        return NULL;
    if (widens)
        confine_widen(reservation, pid);
    if (store_save(node->store, reservation, &call->err) < 0)
        return NULL;
    return PIN_OBJECT({"cpus", pin_json_set(reservation->placement.cpus)});
}
