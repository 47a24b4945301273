#include "daemon/ledger/memory.h"

#include <sys/stat.h>
#include <unistd.h>

#include "daemon/ledger/memory_room.h"
#include "daemon/ledger/nesting.h"
#include "libpin/place/memory.h"
#include "libpin/sys/proc.h"

/* A claim is measured at most this often, and for at most this part of the time. */
enum { LOOK_MS = 50, REST_PER_LOOK = 20 };

struct pin_memory memory_of_host(const struct pin_topo *topo)
{
    if (!topo->pretend)
        return pin_memory_of_host();
    int64_t total = pin_nodes_total(topo, topo->mems);
    return (struct pin_memory){total, total};
}

static void look_at_host(struct host_memory *host, const struct pin_topo *topo)
{
    host->whole = memory_of_host(topo);
    PIN_FOREACH (node, topo->mems) {
        hwloc_obj_t object = hwloc_get_numanode_obj_by_os_index(topo->hwloc, (unsigned)node);
        if (!object || node >= PIN_MAX_NUMA_NODES)
            continue;
        int64_t bytes = topo->pretend ? pin_nodes_total(topo, object->nodeset)
                                      : pin_memory_on_node((unsigned)node);
        host->nodes.bytes[node] = bytes < 0 ? host->whole.available : bytes;
    }
}

static ino_t cgroup_id(const struct pin_cgroup *cgroup)
{
    struct stat info;
    return stat(cgroup->folder, &info) == 0 ? info.st_ino : 0;
}

/* If there are too many, the outermost counts as well as the innermost: others share that one. */
static void look_at_limits(struct claim *claim)
{
    struct claim_memory *memory = &claim->memory;
    struct pin_cgroup cgroup;
    memory->nlimits = 0;
    for (bool more = pin_cgroup_find(&cgroup, "", claim->owner.pid, "memory"); more;
         more = pin_cgroup_climb(&cgroup)) {
        struct pin_memory within = pin_memory_of_cgroup(&cgroup);
        if (within.total == 0)
            continue;
        memory->nlimits = MIN(memory->nlimits + 1, MEMORY_MAX_LIMITS);
        memory->limits[memory->nlimits - 1] = (struct memory_limit){cgroup_id(&cgroup), within};
    }
}

/* The granted claim of memory that the process made, or else its nearest ancestor; or NULL. */
static const struct claim *claim_around(const struct ledger *ledger, pid_t pid)
{
    for (int i = 0; i < NESTING_MAX_GENERATIONS && pid > 0; i++, pid = pin_proc_parent(pid)) {
        for (struct claim *holder = NULL; (holder = ledger_next_of_owner(ledger, pid, holder));) {
            if (holder->request.memory && process_is_alive(&holder->owner))
                return holder;
        }
    }
    return NULL;
}

static void add_use(void *sum, pid_t process, pid_t thread)
{
    struct pin_held held = thread == process ? pin_memory_own(process) : (struct pin_held){0};
    *(int64_t *)sum += held.anonymous + held.shared;
}

/* Another user must not be able to make the daemon wait. */
static void add_least_use(void *sum, pid_t process, pid_t thread)
{
    *(int64_t *)sum += thread == process ? pin_memory_own_at_least(process) : 0;
}

/* What a process with several claims holds counts for the first. */
static int64_t measure_use(const struct ledger *ledger, const struct claim *claim)
{
    if (claim->memory_cgroup)
        return pin_memory_held_in(claim->memory_cgroup);
    const struct claim *first = claim_around(ledger, claim->owner.pid);
    int64_t sum = 0;
    if (!first || first == claim || first->owner.pid != claim->owner.pid)
        pin_proc_walk(claim->owner.pid, claim->uid == geteuid() ? add_use : add_least_use, &sum);
    return sum;
}

static void look_at(const struct ledger *ledger, struct claim *claim)
{
    struct claim_memory *memory = &claim->memory;
    int64_t began = pin_now();
    bool is_due = began >= memory->next_look;
    if (!is_due && claim->granted)
        return;
    if (is_due)
        memory->next_look = began + LOOK_MS;
    if (!process_is_alive(&claim->owner)) {
        memory->used = 0;
        return;
    }
    if (is_due) {
        const struct claim *around = claim_around(ledger, pin_proc_parent(claim->owner.pid));
        bool floats = around && around->uid == claim->uid && !claim_holds_cores(around);
        memory->floating_parent = floats ? around->ticket : 0;
    }
    if (ledger->topo->pretend || memory_enclosure(ledger, claim))
        return;
    if (is_due) {
        memory->used = measure_use(ledger, claim);
        memory->next_look = pin_now() + MAX(LOOK_MS, REST_PER_LOOK * (pin_now() - began));
    }
    look_at_limits(claim);
}

/* In this order, what a job gains meanwhile counts twice rather than not at all. */
void memory_look(struct ledger *ledger)
{
    int64_t began = pin_now();
    struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder->request.memory && !memory_enclosure(ledger, holder))
            look_at(ledger, holder);
    }
    int64_t now = pin_now();
    if (now - began > 1)
        ledger->memory.rests_until = now + REST_PER_LOOK * (now - began);
    look_at_host(&ledger->memory, ledger->topo);
}

void memory_look_for(struct ledger *ledger, struct claim *claim)
{
    memory_look(ledger);
    look_at(ledger, claim);
}

static int64_t sum_of_use(const struct ledger *ledger)
{
    int64_t sum = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special)
        sum += holder->memory.used;
    return sum;
}

void memory_look_enough_for(struct ledger *ledger, struct claim *claim)
{
    int64_t now = pin_now();
    if (now < ledger->memory.rests_until) {
        look_at_host(&ledger->memory, ledger->topo);
        look_at(ledger, claim);
        int64_t room = memory_tightest(ledger, claim, now).room - sum_of_use(ledger);
        if (pin_request_memory(&claim->request) <= room)
            return;
    }
    memory_look_for(ledger, claim);
}

static bool is_in_cgroup(pid_t pid, ino_t wanted)
{
    struct pin_cgroup cgroup;
    bool more = pin_cgroup_find(&cgroup, "", pid, "memory");
    while (more && cgroup_id(&cgroup) != wanted)
        more = pin_cgroup_climb(&cgroup);
    return more;
}

struct memory_user memory_largest_user(const struct ledger *ledger, ino_t cgroup)
{
    struct memory_user largest = {0};
    DIR *proc = ledger->topo->pretend ? NULL : opendir("/proc");
    for (pid_t pid; (pid = pin_proc_next(proc));) {
        struct pin_held held = pin_memory_mapped(pid);
        int64_t bytes = held.anonymous + held.shared;
        if (bytes > largest.bytes && (!cgroup || is_in_cgroup(pid, cgroup)) &&
            !claim_around(ledger, pid))
            largest = (struct memory_user){pid, bytes};
    }
    if (proc)
        closedir(proc);
    return largest;
}
