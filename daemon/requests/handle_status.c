/* The status request: the node as `pinctl status --json` shows it. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/host/members.h"
#include "daemon/host/memory_report.h"
#include "daemon/ledger/order.h"
#include "daemon/node/blockers.h"
#include "daemon/node/favour.h"
#include "daemon/node/rebalance.h"
#include "daemon/requests/handlers.h"

/* Who asks, and the names that the answer has needed so far. */
struct reader {
    uid_t uid;
    struct pin_user_names names;
};

/* The claims on one core. */
struct holders {
    json_object *jobs;
    const struct claim *last;
    bool is_claimed; /* by more than reservations */
};

static json_object *with_null(json_object *object, const char *key)
{
    if (!object || json_object_object_add(object, key, NULL) == 0)
        return object;
    json_object_put(object);
    return NULL;
}

/* `state` is NULL if nobody is on the core. */
static json_object *core_entry(const struct node *node, size_t index, hwloc_const_bitmap_t cpus,
                               const char *state, json_object *jobs, json_object *processes)
{
    bool drained = hwloc_bitmap_intersects(node->drains.cpus, cpus);
    if (!state)
        state = drained ? "drained" : "free";
    return PIN_OBJECT({"core", pin_json_int(index)}, {"cpus", pin_json_set(cpus)},
                      {"state", pin_json_text(state)}, {"drained", pin_json_bool(drained)},
                      {"jobs", jobs}, {"foreign", processes});
}

static json_object *foreign_processes_on(const struct foreign *foreign, size_t core)
{
    json_object *processes = json_object_new_array();
    for (size_t i = 0; foreign->occupants[core] && i < foreign->scan.nprocesses; i++) {
        const struct pin_process *process = &foreign->scan.processes[i];
        if (foreign_is_on(foreign, process, core))
            pin_json_append(
                &processes,
                PIN_OBJECT({"pid", pin_json_int(process->pid)},
                           {"command", pin_json_text(process->info.command)},
                           {"user", pin_json_text(foreign_user_name(process->pid).text)}));
    }
    return processes;
}

static void add_holder(struct holders holders[], const struct pin_topo *topo,
                       const struct claim *claim)
{
    PIN_FOREACH (cpu, claim->placement.cpus) {
        int core = pin_topo_core_of(topo, cpu);
        if (core < 0 || holders[core].last == claim)
            continue;
        holders[core].last = claim;
        holders[core].is_claimed |= !claim->reservation;
        pin_json_append(&holders[core].jobs, pin_json_text(claim->job));
    }
}

/* By core, or NULL. The caller frees the array and each list of jobs. */
static struct holders *find_holders(const struct node *node)
{
    struct holders *holders = calloc(node->topo->ncores, sizeof *holders);
    if (!holders)
        return NULL;
    for (size_t i = 0; i < node->topo->ncores; i++)
        holders[i].jobs = json_object_new_array();
    const struct claim *claim;
    TAILQ_FOREACH (claim, &node->ledger.granted, link)
        add_holder(holders, node->topo, claim);
    return holders;
}

/* Takes over holders->jobs. */
static json_object *describe_core(const struct node *node, size_t index,
                                  const struct holders *holders)
{
    const struct pin_core *core = &node->topo->cores[index];
    const char *state = hwloc_bitmap_intersects(node->foreign.taken, core->cpus) ? "foreign" : NULL;
    if (holders->last)
        state = holders->is_claimed ? "claimed" : "reserved";
    json_object *entry = core_entry(node, index, core->cpus, state, holders->jobs,
                                    foreign_processes_on(&node->foreign, index));
    pin_json_put(&entry, "package", pin_json_int(core->package));
    pin_json_put(&entry, "numa", pin_json_int(core->numa));
    return entry;
}

static json_object *describe_offline(const struct node *node, size_t index, int cpu)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    json_object *entry = NULL;
    if (cpus && hwloc_bitmap_only(cpus, (unsigned)cpu) == 0)
        entry = core_entry(node, index, cpus, "offline", json_object_new_array(),
                           json_object_new_array());
    hwloc_bitmap_free(cpus);
    return with_null(with_null(entry, "package"), "numa");
}

static void put_details(json_object **entry, const struct claim *claim, uid_t reader)
{
    if (!claim->details || (reader != claim->uid && reader != 0))
        return;
    json_object_object_foreach(claim->details, key, value)
        pin_json_put(entry, key, json_object_get(value));
}

static json_object *describe_claim(const struct claim *claim, struct reader *reader)
{
    const char *user = pin_user_names_get(&reader->names, claim->uid);
    json_object *entry =
        PIN_OBJECT({"job", pin_json_text(claim->job)}, {"user", pin_json_text(user)},
                   {"command", pin_json_text(claim->command)},
                   {"seconds", pin_json_int((pin_now() - claim->since) / 1000)});
    memory_put_claimed(&entry, claim);
    put_details(&entry, claim, reader->uid);
    if (claim->turn.detached)
        pin_json_put(&entry, "detached", pin_json_bool(true));
    if (!claim->parent)
        return with_null(entry, "parent");
    pin_json_put(&entry, "parent", pin_json_text(claim->parent->job));
    return entry;
}

/* This and put_holdings() show all claims of a sweep as one job. */

static json_object *describe_ranks(const struct claim *claim)
{
    json_object *ranks = json_object_new_array();
    for (; claim && !claim->reservation; claim = ledger_next_of_sweep(claim)) {
        for (size_t i = 0; i < claim->nranks; i++)
            pin_json_append(&ranks,
                            PIN_OBJECT({"rank", pin_json_int(claim->ranks[i].rank)},
                                       {"pid", pin_json_int(claim->ranks[i].pid)},
                                       {"cpus", pin_json_set(claim->placement.domains[i].cpus)}));
    }
    return ranks;
}

static void put_holdings(json_object **job, const struct claim *claim)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc(), gpus = hwloc_bitmap_alloc();
    bool whole = cpus && gpus;
    for (; whole && claim; claim = ledger_next_of_sweep(claim))
        whole = pin_set_add(cpus, claim->placement.cpus) == 0 &&
                pin_set_add(gpus, claim->placement.gpus) == 0;
    pin_json_put(job, "cpus", whole ? pin_json_set(cpus) : NULL);
    if (whole && !hwloc_bitmap_iszero(gpus))
        pin_json_put(job, "gpus", pin_json_set(gpus));
    hwloc_bitmap_free(cpus);
    hwloc_bitmap_free(gpus);
}

/* Those that it had to share with may have gone since. Most are jobs, which are quickly found. */
static bool still_shares(struct node *node, const struct claim *claim)
{
    const struct claim *other;
    TAILQ_FOREACH (other, &node->ledger.granted, link) {
        if (other != claim && other->parent == claim->parent &&
            hwloc_bitmap_intersects(other->placement.cpus, claim->placement.cpus))
            return true;
    }
    char sharers[BLOCKERS_SIZE];
    blockers_describe(node, claim, sharers);
    return *sharers != '\0';
}

/* The scan for foreign load has just read most ranks' states. */
static bool is_stopped(const struct node *node, const struct claim *claim)
{
    const struct pin_process *first =
        claim->nranks ? pin_procscan_find(&node->foreign.scan, claim->ranks[0].pid) : NULL;
    bool runs = first && first->info.state && first->info.state != 'T';
    return claim_is_suspended(claim) || (!runs && claim_is_stopped(claim));
}

static json_object *describe_job(struct node *node, const struct claim *claim,
                                 struct reader *reader)
{
    json_object *job = describe_claim(claim, reader);
    put_holdings(&job, claim);
    pin_json_put(&job, "reservation", pin_json_bool(claim->reservation));
    if (claim->reservation)
        pin_json_put(&job, "enforcement", pin_json_text(enforcement_names[claim->enforcement]));
    pin_json_put(&job, "stopped", pin_json_bool(is_stopped(node, claim)));
    pin_json_put(&job, "moves", pin_json_int(claim->moves));
    pin_json_put(&job, "shared", pin_json_bool(claim->shared && still_shares(node, claim)));
    favour_put_job(&job, node->favour, claim);
    pin_json_put(&job, "ranks", describe_ranks(claim));
    return job;
}

static bool find_foreign_load(struct node *node)
{
    /* In a container, what runs anywhere in its cpuset is not pinned. */
    hwloc_bitmap_t cpuset = hwloc_bitmap_alloc();
    struct load load;
    bool found = cpuset && pin_affinity_get(0, cpuset) == 0 &&
                 foreign_get_load(&node->foreign, cpuset, &load, NULL) == 0;
    hwloc_bitmap_free(cpuset);
    return found;
}

static json_object *describe_cores(struct node *node)
{
    struct holders *holders = find_foreign_load(node) ? find_holders(node) : NULL;
    if (!holders)
        return NULL;
    json_object *cores = json_object_new_array();
    size_t index = 0;
    for (; index < node->topo->ncores; index++)
        pin_json_append(&cores, describe_core(node, index, &holders[index]));
    free(holders);
    PIN_FOREACH (cpu, node->topo->offline)
        pin_json_append(&cores, describe_offline(node, index++, cpu));
    return cores;
}

static int find_free_cpus(const struct node *node, hwloc_bitmap_t cpus)
{
    hwloc_bitmap_t used = hwloc_bitmap_dup(node->foreign.taken);
    int result = used ? pin_set_add(used, node->drains.cpus) : -1;
    const struct claim *claim;
    TAILQ_FOREACH (claim, &node->ledger.granted, link)
        result = result ?: pin_set_add(used, claim->placement.cpus);
    for (size_t i = 0; result == 0 && i < node->topo->ncores; i++) {
        if (!hwloc_bitmap_intersects(used, node->topo->cores[i].cpus))
            result = pin_set_add(cpus, node->topo->cores[i].cpus);
    }
    hwloc_bitmap_free(used);
    return result;
}

/* As one entry, so that a client reads it as it would the whole status of an older daemon. */
static json_object *describe_free_cores(struct node *node)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    json_object *cores = NULL;
    if (cpus && find_foreign_load(node) && find_free_cpus(node, cpus) == 0) {
        cores = json_object_new_array();
        pin_json_append(&cores,
                        PIN_OBJECT({"state", pin_json_text("free")}, {"cpus", pin_json_set(cpus)}));
    }
    hwloc_bitmap_free(cpus);
    return cores;
}

/* Of foreign use, the daemon knows only other daemons' locks. Its clients add the rest. */
static json_object *describe_gpu(const struct node *node, unsigned index)
{
    const char *state = hwloc_bitmap_isset(node->foreign_gpus, index) ? "foreign" : "free";
    json_object *jobs = json_object_new_array();
    const struct claim *claim;
    TAILQ_FOREACH (claim, &node->ledger.granted, link) {
        if (hwloc_bitmap_isset(claim->placement.gpus, index)) {
            state = "claimed";
            pin_json_append(&jobs, pin_json_text(claim->job));
        }
    }
    const struct pin_device *gpu = &node->topo->gpus.items[index];
    return PIN_OBJECT({"gpu", pin_json_int(index)}, {"address", pin_json_text(gpu->name.text)},
                      {"vendor", pin_json_text(pin_vendor_names[gpu->vendor])},
                      {"state", pin_json_text(state)}, {"jobs", jobs},
                      {"foreign", json_object_new_array()});
}

static json_object *describe_gpus(struct node *node)
{
    hwloc_bitmap_t locked = node->foreign_gpus;
    hwloc_bitmap_zero(locked);
    if (pin_topo_load_devices(node->topo, NULL) < 0 ||
        hwloc_bitmap_set_range(locked, 0, (int)node->topo->gpus.count) < 0 ||
        foreign_keep_gpus(&node->ledger, node->gpu_lock_file, locked) < 0)
        return NULL;
    json_object *gpus = json_object_new_array();
    for (unsigned index = 0; index < node->topo->gpus.count; index++)
        pin_json_append(&gpus, describe_gpu(node, index));
    return gpus;
}

static json_object *describe_drains(const struct drains *drains)
{
    json_object *all = json_object_new_array();
    for (size_t i = 0; i < json_object_array_length(drains->list); i++) {
        json_object *drain = json_object_array_get_idx(drains->list, i);
        int64_t seconds = time(NULL) - pin_get_int(drain, "since", INT64_MAX, NULL);
        pin_json_append(&all, PIN_OBJECT({"cpus", json_object_get(pin_get(drain, "cpus"))},
                                         {"reason", json_object_get(pin_get(drain, "reason"))},
                                         {"seconds", pin_json_int(MAX(seconds, 0))}));
    }
    return all;
}

static json_object *describe_daemon(const struct node *node)
{
    json_object *daemon = PIN_OBJECT(
        {"pid", pin_json_int(getpid())}, {"release", pin_json_text(PIN_VERSION)},
        {"system", pin_json_bool(node->config.system)},
        {"enforcement", pin_json_text(enforcement_names[node_enforcement(node)])},
        {"pretend", pin_json_bool(node->topo->pretend)}, {"grants", pin_json_int(node->grants)},
        {"waited_ms", pin_json_int(node->waited)});
    favour_put_daemon(&daemon, node->favour);
    return daemon;
}

static json_object *describe_waiters(const struct node *node, struct reader *reader)
{
    const struct claim **list = order_list_waiters(&node->ledger), *claim;
    json_object *waiting = list ? json_object_new_array() : NULL;
    for (size_t i = 0; list && (claim = list[i]); i++) {
        if (claim->request.yields && ledger_cores_of_job(&node->ledger, claim) > 0)
            continue; /* it runs, and would only like to grow */
        json_object *waiter = describe_claim(claim, reader);
        pin_json_put(&waiter, "cores", pin_json_int(claim->demand.ncores));
        if (pin_request_ngpus(&claim->request) > 0)
            pin_json_put(&waiter, "ngpus", pin_json_int(pin_request_ngpus(&claim->request)));
        pin_json_put(&waiter, "stopped",
                     pin_json_bool(claim->turn.suspended || claim->turn.stopped));
        if (claim->turn.promoted)
            pin_json_put(&waiter, "promoted", pin_json_bool(true));
        pin_json_append(&waiting, waiter);
    }
    free(list);
    return waiting;
}

static json_object *describe_node(struct node *node, struct reader *reader)
{
    json_object *jobs = json_object_new_array();
    const struct claim *claim;
    TAILQ_FOREACH (claim, &node->ledger.granted, link) {
        if (!ledger_is_later_of_sweep(&node->ledger, claim))
            pin_json_append(&jobs, describe_job(node, claim, reader));
    }
    char host[HOST_NAME_MAX + 1];
    pin_host_name(host, sizeof host);
    return PIN_OBJECT(
        {"version", pin_json_int(PIN_PROTOCOL_VERSION)}, {"host", pin_json_text(host)},
        {"daemon", describe_daemon(node)}, {"cores", describe_cores(node)},
        {"gpus", describe_gpus(node)}, {"jobs", jobs}, {"waiting", describe_waiters(node, reader)},
        {"memory", memory_status(&node->ledger)}, {"drains", describe_drains(&node->drains)});
}

json_object *handle_status(struct call *call)
{
    if (call->node->backend->scan_load(&call->node->foreign, call->exchange->peer.pid, &call->err) <
        0)
        return NULL;
    if (members_note_suspended(&call->node->ledger))
        rebalance_soon(call->node);
    if (strcmp(pin_get_text(call->message, "only", NULL), "free") == 0)
        return PIN_OBJECT({"daemon", describe_daemon(call->node)},
                          {"cores", describe_free_cores(call->node)});
    return describe_node(call->node, &(struct reader){.uid = call->exchange->peer.uid});
}
