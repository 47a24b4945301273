#include "daemon/node/node.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/host/cgroup.h"
#include "daemon/host/confine.h"
#include "daemon/host/locks.h"
#include "daemon/host/members.h"
#include "daemon/host/shm_sweep.h"
#include "daemon/ledger/nesting.h"
#include "daemon/ledger/store.h"
#include "daemon/ledger/width.h"
#include "daemon/node/favour.h"
#include "daemon/node/hotplug.h"
#include "daemon/node/limits.h"
#include "daemon/node/move.h"
#include "daemon/node/rebalance.h"
#include "daemon/node/scheduler.h"
#include "daemon/node/waiters.h"
#include "daemon/util/log.h"

static const struct timeval patrol_interval = {.tv_sec = 2};

enum enforcement node_enforcement(const struct node *node)
{
    return node->cgroup >= 0 ? ENFORCEMENT_CGROUP : node->backend->enforcement;
}

void node_patrol_soon(struct node *node)
{
    if (confine_needs_patrol(&node->ledger) && !event_pending(node->patrol, EV_TIMEOUT, NULL))
        event_add(node->patrol, &patrol_interval);
}

static void on_patrol(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct node *node = context;
    confine_patrol(&node->ledger);
    if (members_note_suspended(&node->ledger))
        rebalance_soon(node);
    node_patrol_soon(node);
}

static void on_idle(evutil_socket_t fd, short what, void *base)
{
    (void)fd, (void)what;
    event_base_loopbreak(base);
}

int node_exit_when_idle(struct node *node, int seconds, struct pin_error *err)
{
    node->idle_limit.tv_sec = seconds;
    node->idle_timer = evtimer_new(node->base, on_idle, node->base);
    node_note_use(node);
    return node->idle_timer ? 0 : pin_fail_memory(err);
}

void node_note_use(struct node *node)
{
    if (node->idle_timer && node_is_empty(node))
        event_add(node->idle_timer, &node->idle_limit);
    else if (node->idle_timer)
        event_del(node->idle_timer);
}

static void on_lifeline(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct claim *claim = context;
    if (!store_lifeline_is_held(fd))
        node_remove(claim->node, claim);
}

/* Takes over the descriptor. A read end never turns writable, so only a hang-up is reported, and
 * whatever a job may write there wakes nobody. */
static int watch(struct node *node, struct claim *claim, int lifeline, struct pin_error *err)
{
    claim->node = node;
    claim->lifeline = event_new(node->base, lifeline, EV_WRITE | EV_PERSIST, on_lifeline, claim);
    if (!claim->lifeline)
        close(lifeline);
    if (!claim->lifeline || event_priority_set(claim->lifeline, PRIORITY_LIFELINE) < 0 ||
        event_add(claim->lifeline, NULL) < 0)
        return pin_fail_memory(err);
    return 0;
}

static void detach(struct claim *claim)
{
    if (claim->lifeline) {
        int lifeline = event_get_fd(claim->lifeline);
        event_free(claim->lifeline);
        close(lifeline);
    }
    pin_close(&claim->locks);
    pin_close(&claim->notify_fd);
}

/* Only the daemon that took a job's locks can drop them. When several of its processes die at once,
 * the lifeline can close a moment before the locks go, which then look like another user's. */
static void note_lingering_locks(struct node *node)
{
    enum { LINGER_MS = 500 };
    node->locks_linger_until = pin_now() + LINGER_MS;
}

static void end(struct node *node, struct claim *claim)
{
    locks_drop(&claim->locks);
    store_forget(node->store, claim);
    detach(claim);
}

void node_remove(struct node *node, struct claim *claim)
{
    /* Waiters inside it move up a level, where drains may apply to them. */
    bool needs_refit = claim->granted && !hwloc_bitmap_iszero(node->drains.cpus) &&
                       ledger_has_waiter_in(&node->ledger, claim);
    if (claim->granted && claim->locks < 0)
        note_lingering_locks(node);
    favour_end(node->favour, claim);
    end(node, claim);
    struct claim *parent = claim->parent;
    ledger_remove(&node->ledger, claim, pin_now());
    width_note_children(&node->ledger, parent);
    node_note_use(node);
    shm_sweep_soon(node->shm_sweep, node->ledger.ngranted);
    rebalance_soon(node);
    waiters_serve_soon(node);
    if (needs_refit)
        waiters_refit(node);
}

void node_follow_cpus(struct node *node)
{
    if (!hotplug_follow(node))
        return;
    rebalance_soon(node);
    waiters_refit(node);
}

int node_prepare(struct node *node, struct claim *claim, json_object *message,
                 struct pin_error *err)
{
    node->backend->adapt_request(&claim->request);
    claim->request.movable &= !node->config.no_move && claim_holds_cores(claim);
    if (nesting_set_parent(&node->ledger, claim, message, err) < 0)
        return -1;
    if (node->config.max_cores > 0 && claim->uid != 0 && !claim->parent)
        width_limit_guesses(claim, node->config.max_cores);
    return scheduler_fit(node, claim, err);
}

int node_admit(struct node *node, struct claim *claim, struct pin_error *err)
{
    if (limits_check_claim(node, claim, err) < 0) {
        claim_free(claim);
        return -1;
    }
    int lifeline = store_create_lifeline(node->store, claim->key, err);
    if (lifeline < 0 || watch(node, claim, lifeline, err) < 0) {
        end(node, claim);
        claim_free(claim);
        return -1;
    }
    ledger_admit(&node->ledger, claim, pin_now());
    width_note_children(&node->ledger, claim->parent);
    return 0;
}

/* Takes over what `stored` holds. */
static int restore_one(struct node *node, const struct stored *stored, struct pin_error *err)
{
    struct claim *claim = stored->claim;
    int result = 0;
    claim->request.movable &= !node->config.no_move;
    claim->awaits_report = claim->granted && claim->ranks[0].pid > 0;
    claim->is_contended = claim->granted; /* the last daemon may have died between two moves */
    if (stored->lifeline >= 0)
        result = watch(node, claim, stored->lifeline, err);
    else if (claim->granted) /* no job holds a reservation's locks */
        claim->locks = locks_take(node->lock_file, claim->placement.cpus);
    struct claim *parent = ledger_find(&node->ledger, stored->parent);
    claim->parent = parent && parent->granted ? parent : NULL;
    if (result == 0 && (claim->granted || scheduler_fit(node, claim, err) == 0)) {
        ledger_restore(&node->ledger, claim, pin_now());
        move_finish(node, claim);
        width_note_children(&node->ledger, claim->parent);
        return 0;
    }
    bool unsuited = err->code != PIN_SYSTEM; /* a waiter, to this machine */
    if (unsuited)
        store_forget(node->store, claim);
    detach(claim);
    claim_free(claim);
    return unsuited ? 0 : -1;
}

static int restore(struct node *node, struct pin_error *err)
{
    struct stored *stored;
    size_t count;
    bool any_has_ended;
    int result = store_load(node->store, &stored, &count, &any_has_ended, err);
    if (any_has_ended) {
        note_lingering_locks(node);
        shm_sweep_soon(node->shm_sweep, count);
    }
    for (size_t i = 0; i < count; i++)
        result |= restore_one(node, &stored[i], err);
    free(stored);
    rebalance_soon(node);
    waiters_serve_soon(node);
    node_patrol_soon(node);
    return result;
}

static int open_cgroup(const struct config *config)
{
    struct pin_error err;
    int subtree = cgroup_open(config->cgroup, &err);
    if (subtree < 0)
        LOG("batch jobs are confined by affinity masks: %s", err.text);
    return subtree;
}

static int open_gpu_locks(const struct backend *backend, const struct config *config, int dir)
{
    if (backend->has_real_cpus)
        return locks_open(-1);
    return config->private_locks ? locks_open(dir) : locks_open_pretend();
}

int node_init(struct node *node, struct event_base *base, struct pin_topo *topo,
              const struct config *config, int dir, struct pin_error *err)
{
    const struct backend *backend = backend_for(topo);
    bool uses_cgroup = config->system && backend->has_real_cpus;
    bool private_locks = config->private_locks || !backend->has_real_cpus;
    *node = (struct node){.base = base,
                          .topo = topo,
                          .backend = backend,
                          .config = *config,
                          .cgroup = uses_cgroup ? open_cgroup(config) : -1,
                          .patrol = evtimer_new(base, on_patrol, node),
                          .lock_file = locks_open(private_locks ? dir : -1),
                          .gpu_lock_file = open_gpu_locks(backend, config, dir),
                          .foreign_gpus = hwloc_bitmap_alloc(),
                          .look = evtimer_new(base, scheduler_look, node),
                          .separation = evtimer_new(base, rebalance_separate, node),
                          .growth = evtimer_new(base, rebalance_grow, node),
                          .shm_sweep = shm_sweep_create(base, &node->config.system),
                          .store = store_open(dir, err),
                          .service = evtimer_new(base, waiters_serve, node)};
    pin_random_token(node->id, sizeof node->id);
    srandom((unsigned)strtoull(node->id, NULL, 16));
    if (node->store < 0)
        return -1;
    if (!node->service || !node->patrol || !node->look || !node->separation || !node->growth ||
        !node->shm_sweep || !node->foreign_gpus)
        return pin_fail_memory(err);
    if (ledger_init(&node->ledger, topo, err) < 0 ||
        drains_load(&node->drains, topo, dir, config->state_dir ?: ".", err) < 0 ||
        foreign_init(&node->foreign, &node->ledger, topo, node->lock_file, FOREIGN_TO_NODE, err) <
            0 ||
        foreign_init(&node->foreign_in_reservations, &node->ledger, topo, node->lock_file,
                     FOREIGN_IN_RESERVATIONS, err) < 0)
        return -1;
    node->ledger.max_user_cores = config->max_cores;
    return restore(node, err);
}

void node_clear(struct node *node)
{
    struct claim *claim;
    TAILQ_FOREACH (claim, &node->ledger.granted, link)
        detach(claim);
    TAILQ_FOREACH (claim, &node->ledger.waiting, link)
        detach(claim);
    foreign_clear(&node->foreign);
    foreign_clear(&node->foreign_in_reservations);
    drains_clear(&node->drains);
    ledger_clear(&node->ledger);
    struct event *events[] = {node->service,    node->idle_timer, node->patrol,   node->look,
                              node->separation, node->growth,     node->shm_sweep};
    for (size_t i = 0; i < PIN_COUNT(events); i++) {
        if (events[i])
            event_free(events[i]);
    }
    pin_close(&node->cgroup);
    pin_close(&node->store);
    pin_close(&node->lock_file);
    pin_close(&node->gpu_lock_file);
    hwloc_bitmap_free(node->foreign_gpus);
    hwloc_bitmap_free(node->online);
    pin_topo_free(node->topo);
}

bool node_is_empty(const struct node *node)
{
    return TAILQ_EMPTY(&node->ledger.granted) && TAILQ_EMPTY(&node->ledger.waiting);
}
