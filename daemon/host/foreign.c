#include "daemon/host/foreign.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/host/locks.h"
#include "daemon/ledger/nesting.h"

enum {
    NOISY_PERCENT = 10, /* of a CPU's time spent on interrupts */
    BUSY_PERCENT = 50,
    /* /proc/stat counts in ticks of 10 ms. The first span tells 10 % from none. The second is the
     * shortest that tells busy from idle, for when /proc hides processes. */
    NOISE_SPAN_MS = 1000,
    PARTIAL_SPAN_MS = 11,
    PARTIAL_HISTORY_MS = 2000,
    HIDDEN_LOAD_NOISE = 100, /* worse than any share of interrupts */
};

static bool is_daemon_or_client(const struct foreign *foreign, pid_t pid)
{
    return pid == foreign->daemon || pid == foreign->client || pid == foreign->client_parent;
}

/* Launches that start together under one narrow mask would take each other for load. */
static bool is_pinrun(const struct pin_process *process)
{
    char program[PATH_MAX];
    return pin_proc_program(process->pid, program) == 0 && strcmp(basename(program), "pinrun") == 0;
}

/* Its agent needs a moment to follow a move. */
static bool covers(const struct claim *claim, hwloc_const_bitmap_t mask)
{
    enum { FOLLOWING_MS = 300 };
    return hwloc_bitmap_isincluded(mask, claim->placement.cpus) ||
           (claim->moved_at && pin_now() - claim->moved_at < FOLLOWING_MS);
}

/* A batch job's processes that came by ssh are in no process tree of its own. */
static bool is_in_own_reservation(const struct claim *claim, pid_t pid, hwloc_const_bitmap_t mask)
{
    return claim->reservation && claim->uid != 0 &&
           hwloc_bitmap_isincluded(mask, claim->placement.cpus) &&
           pin_proc_owner(pid) == claim->uid;
}

static bool is_accounted_for(const struct foreign *foreign, const struct pin_process *process,
                             hwloc_const_bitmap_t mask, bool reservations_too)
{
    pid_t pid = process->pid;
    if (is_daemon_or_client(foreign, pid) || is_pinrun(process))
        return true;
    struct claim *claim = NULL;
    while ((claim = ledger_next_of_owner(foreign->ledger, pid, claim))) {
        if (covers(claim, mask))
            return true;
    }
    TAILQ_FOREACH (claim, &foreign->ledger->holdings.special, in_special) {
        if (reservations_too && is_in_own_reservation(claim, pid, mask))
            return true;
    }
    /* A rank that has left its claim is foreign where it went. */
    claim = nesting_by_ancestry(foreign->ledger, pid, process->info.parent).claim;
    return claim && (reservations_too || !claim->reservation) && covers(claim, mask);
}

static bool is_pinned_in_reservation(const struct ledger *ledger, pid_t pid,
                                     hwloc_const_bitmap_t mask)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (claim->reservation && hwloc_bitmap_isincluded(mask, claim->placement.cpus) &&
            !hwloc_bitmap_isequal(mask, claim->placement.cpus) && pin_proc_owner(pid) == claim->uid)
            return true;
    }
    return false;
}

static bool is_exempt_on_node(const struct pin_process *process, hwloc_const_bitmap_t mask,
                              void *context)
{
    return is_accounted_for(context, process, mask, true);
}

static bool is_exempt_in_reservations(const struct pin_process *process, hwloc_const_bitmap_t mask,
                                      void *context)
{
    const struct foreign *foreign = context;
    return !is_pinned_in_reservation(foreign->ledger, process->pid, mask) ||
           is_accounted_for(foreign, process, mask, false);
}

int foreign_init(struct foreign *foreign, const struct ledger *ledger, const struct pin_topo *topo,
                 int lock_file, enum foreign_scope scope, struct pin_error *err)
{
    size_t ncpus = (size_t)hwloc_bitmap_last(topo->cpus) + 1;
    *foreign = (struct foreign){
        .ledger = ledger,
        .lock_file = lock_file,
        .daemon = getpid(),
        .scan = {.machine = topo->cpus,
                 .is_exempt =
                     scope == FOREIGN_TO_NODE ? is_exempt_on_node : is_exempt_in_reservations},
        .taken = hwloc_bitmap_alloc(),
        .busy_locks = hwloc_bitmap_alloc(),
        .spare = hwloc_bitmap_alloc(),
        .penalties = calloc(topo->ncores, sizeof *foreign->penalties),
        .occupants = calloc(topo->ncores, sizeof *foreign->occupants),
    };
    if (cpuload_init(&foreign->cpuload, ncpus) < 0 || !foreign->taken || !foreign->busy_locks ||
        !foreign->spare || !foreign->penalties || !foreign->occupants)
        return pin_fail_memory(err);
    return 0;
}

void foreign_clear(struct foreign *foreign)
{
    pin_procscan_clear(&foreign->scan);
    cpuload_clear(&foreign->cpuload);
    hwloc_bitmap_free(foreign->taken);
    hwloc_bitmap_free(foreign->busy_locks);
    hwloc_bitmap_free(foreign->spare);
    free(foreign->penalties);
    free(foreign->occupants);
}

/* Checks twice, since the client is runnable until it blocks on the reply. */
static bool hidden_threads_may_run(void)
{
    return cpuload_others_run() && usleep(500) == 0 && cpuload_others_run();
}

static void sample_cpus(struct foreign *foreign, int64_t now)
{
    struct cpuload *cpuload = &foreign->cpuload;
    int64_t age = now - cpuload->when;
    if (age < (foreign->scan.partial ? PARTIAL_SPAN_MS : NOISE_SPAN_MS))
        return;
    cpuload_sample(cpuload, now);
    foreign->load_is_recent = age <= PARTIAL_HISTORY_MS;
    if (foreign->scan.partial && !foreign->load_is_recent && hidden_threads_may_run()) {
        usleep(PARTIAL_SPAN_MS * 1000);
        cpuload_sample(cpuload, pin_now());
        foreign->load_is_recent = true;
    }
}

int foreign_scan(struct foreign *foreign, pid_t client, struct pin_error *err)
{
    int64_t now = pin_now();
    foreign->scan.context = foreign;
    foreign->client = client;
    foreign->client_parent = client ? pin_proc_parent(client) : 0;
    if (pin_procscan_update(&foreign->scan, now, err) < 0)
        return -1;
    sample_cpus(foreign, now);
    return 0;
}

static int sole_core(const struct pin_topo *topo, hwloc_const_bitmap_t mask)
{
    int core = pin_topo_core_of(topo, hwloc_bitmap_first(mask));
    return core >= 0 && hwloc_bitmap_isincluded(mask, topo->cores[core].cpus) ? core : -1;
}

/* A busy thread with a wider mask takes one more core in it: its present one, if it can. */
static int core_within(const struct foreign *foreign, const struct pin_pinned_thread *thread)
{
    const struct pin_topo *topo = foreign->ledger->topo;
    int core = pin_topo_core_of(topo, thread->cpu);
    if (core >= 0 && !foreign->occupants[core] &&
        hwloc_bitmap_isset(thread->mask, (unsigned)thread->cpu))
        return core;
    PIN_FOREACH (cpu, thread->mask) {
        if ((core = pin_topo_core_of(topo, cpu)) >= 0 && !foreign->occupants[core])
            return core;
    }
    return -1;
}

static void prefer_others_to(struct foreign *foreign, int core)
{
    if (core >= 0)
        foreign->penalties[core].tiebreak = 1;
}

static void add_single_core_threads(struct foreign *foreign, const struct pin_process *process)
{
    const struct pin_topo *topo = foreign->ledger->topo;
    for (size_t i = 0; i < process->npinned; i++) {
        int core = sole_core(topo, process->pinned[i].mask);
        if (core >= 0 && process->pinned[i].busy)
            foreign->occupants[core] = process;
        prefer_others_to(foreign, core);
    }
    if (process->info.state == 'R' && !process->info.kernel &&
        !is_daemon_or_client(foreign, process->pid))
        prefer_others_to(foreign, pin_topo_core_of(topo, process->info.cpu));
}

/* A thread with exactly the client's mask is only in the same cpuset or batch job, not pinned. */
static void add_multi_core_threads(struct foreign *foreign, const struct pin_process *process,
                                   hwloc_const_bitmap_t allowed)
{
    for (size_t i = 0; i < process->npinned; i++) {
        const struct pin_pinned_thread *thread = &process->pinned[i];
        if (!thread->busy || sole_core(foreign->ledger->topo, thread->mask) >= 0 ||
            (allowed && hwloc_bitmap_isequal(thread->mask, allowed)))
            continue;
        int core = core_within(foreign, thread);
        if (core >= 0)
            foreign->occupants[core] = process;
    }
}

static bool is_loaded(const struct foreign *foreign, int cpu)
{
    return foreign->load_is_recent && 100 - foreign->cpuload.percent[cpu].idle >= BUSY_PERCENT;
}

static void add_cpu_load(struct foreign *foreign)
{
    const struct pin_topo *topo = foreign->ledger->topo;
    bool partial = foreign->scan.partial;
    /* Two daemons that cannot see each other seldom collide if they start at random cores. */
    size_t start = (size_t)random() % topo->ncores;
    for (size_t core = 0; core < topo->ncores; core++) {
        struct pin_penalty *penalty = &foreign->penalties[core];
        for (size_t t = topo->cores[core].first_thread; t < topo->cores[core].end_thread; t++) {
            int cpu = (int)topo->threads[t].cpu;
            if ((size_t)cpu >= foreign->cpuload.ncpus)
                continue;
            const struct pin_cputime *percent = &foreign->cpuload.percent[cpu];
            if (!partial)
                penalty->noise += (unsigned)percent->interrupt / NOISY_PERCENT;
            else if (is_loaded(foreign, cpu))
                penalty->noise += HIDDEN_LOAD_NOISE;
        }
        if (partial)
            penalty->tiebreak = penalty->tiebreak * 2 + (core < start);
    }
}

/* This daemon's own jobs hold locks too. With `but`, only what is left of its CPUs is exact. */
static int drop_own(const struct ledger *ledger, const struct claim *but, hwloc_bitmap_t cpus)
{
    const struct holding *holding;
    LIST_FOREACH (holding, &ledger->holdings.plain, link) {
        if (!(but && but->holding == holding) && pin_set_remove(cpus, holding->cpus) < 0)
            return -1;
    }
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (claim != but && pin_set_remove(cpus, claim->placement.cpus) < 0)
            return -1;
    }
    return 0;
}

/* Another user's program cannot be read, but the name that it was called by can. */
static bool is_below_launcher(const struct pin_procscan *scan, const struct pin_process *process)
{
    static const char *const names[] = {"pinrun", "mpirun?(_rsh)", "mpiexec?(.hydra)", "oshrun"};
    for (int depth = 0; process && depth < NESTING_MAX_GENERATIONS; depth++) {
        if ((process = pin_procscan_find(scan, process->info.parent)) &&
            pin_matches_any(names, PIN_COUNT(names), process->info.command))
            return true;
    }
    return false;
}

/* The threads of a rank that has the whole machine do not look pinned. */
static bool has_busy_unpinned_rank(const struct foreign *foreign)
{
    const struct pin_procscan *scan = &foreign->scan;
    for (const struct pin_process *it = scan->processes; it < scan->processes + scan->nprocesses;
         it++) {
        bool is_busy = it->info.state == 'R' || it->percent >= PIN_BUSY_PERCENT;
        if (is_busy && it->npinned == 0 && !is_daemon_or_client(foreign, it->pid) &&
            !is_pinrun(it) && is_below_launcher(scan, it))
            return true;
    }
    return false;
}

static int find_busy_locks(struct foreign *foreign, hwloc_const_bitmap_t locked)
{
    if (hwloc_bitmap_or(foreign->busy_locks, locked, foreign->spare) < 0)
        return -1;
    if (hwloc_bitmap_isequal(foreign->busy_locks, foreign->scan.machine) &&
        has_busy_unpinned_rank(foreign))
        return hwloc_bitmap_copy(foreign->busy_locks, locked);
    hwloc_bitmap_zero(foreign->busy_locks);
    PIN_FOREACH (cpu, locked) {
        bool is_busy = foreign->occupants[pin_topo_core_of(foreign->ledger->topo, cpu)] ||
                       (foreign->scan.partial && is_loaded(foreign, cpu));
        if (is_busy && hwloc_bitmap_set(foreign->busy_locks, (unsigned)cpu) < 0)
            return -1;
    }
    return 0;
}

int foreign_get_load(struct foreign *foreign, hwloc_const_bitmap_t allowed, struct load *load,
                     struct pin_error *err)
{
    const struct pin_topo *topo = foreign->ledger->topo;
    memset(foreign->penalties, 0, topo->ncores * sizeof *foreign->penalties);
    memset(foreign->occupants, 0, topo->ncores * sizeof *foreign->occupants);
    for (size_t i = 0; i < foreign->scan.nprocesses; i++)
        add_single_core_threads(foreign, &foreign->scan.processes[i]);
    for (size_t i = 0; i < foreign->scan.nprocesses; i++)
        add_multi_core_threads(foreign, &foreign->scan.processes[i], allowed);
    add_cpu_load(foreign);

    hwloc_bitmap_t taken = foreign->taken;
    if (hwloc_bitmap_copy(taken, topo->cpus) < 0 || drop_own(foreign->ledger, NULL, taken) < 0 ||
        hwloc_bitmap_copy(foreign->spare, taken) < 0)
        return pin_fail_memory(err);
    locks_keep_contested(foreign->lock_file, taken);
    locks_keep_contested_spare(foreign->lock_file, foreign->spare);
    if (pin_set_remove(foreign->spare, taken) < 0 || find_busy_locks(foreign, taken) < 0 ||
        pin_set_add(taken, foreign->spare) < 0)
        return pin_fail_memory(err);
    for (size_t core = 0; core < topo->ncores; core++) {
        if (foreign->occupants[core] && pin_set_add(taken, topo->cores[core].cpus) < 0)
            return pin_fail_memory(err);
    }
    *load =
        (struct load){taken, foreign->busy_locks, foreign->spare, .penalties = foreign->penalties};
    return 0;
}

bool foreign_is_on(const struct foreign *foreign, const struct pin_process *process, size_t core)
{
    for (size_t i = 0; i < process->npinned; i++) {
        const struct pin_pinned_thread *thread = &process->pinned[i];
        if (thread->busy && sole_core(foreign->ledger->topo, thread->mask) == (int)core)
            return true;
    }
    return foreign->occupants[core] == process;
}

int foreign_contested(const struct foreign *foreign, const struct claim *claim, hwloc_bitmap_t cpus)
{
    if (hwloc_bitmap_copy(cpus, claim->placement.cpus) < 0 ||
        drop_own(foreign->ledger, claim, cpus) < 0)
        return -1;
    locks_keep_contested(claim->locks_are_for_gpus ? foreign->lock_file : claim->locks, cpus);
    return 0;
}

int foreign_drop_spare(const struct foreign *foreign, const struct claim *claim,
                       hwloc_bitmap_t cpus)
{
    if (claim->locks < 0 || claim->locks_are_for_gpus)
        return 0;
    hwloc_bitmap_t spare = hwloc_bitmap_dup(cpus);
    int result = spare ? drop_own(foreign->ledger, claim, spare) : -1;
    if (result == 0) {
        locks_keep_contested_spare(claim->locks, spare);
        result = pin_set_remove(cpus, spare);
    }
    hwloc_bitmap_free(spare);
    return result;
}

int foreign_keep_gpus(const struct ledger *ledger, int file, hwloc_bitmap_t gpus)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->holdings.special, in_special) {
        if (pin_set_remove(gpus, claim->placement.gpus) < 0)
            return -1;
    }
    locks_keep_contested_gpus(file, gpus);
    return 0;
}

bool foreign_raced(const struct foreign *foreign, const struct claim *claim)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    bool raced = cpus && foreign_contested(foreign, claim, cpus) == 0 &&
                 !hwloc_bitmap_isincluded(cpus, foreign->taken);
    hwloc_bitmap_free(cpus);
    return raced;
}

struct pin_user_name foreign_user_name(pid_t pid)
{
    uid_t uid = pin_proc_owner(pid);
    return uid == (uid_t)-1 ? (struct pin_user_name){"?"} : pin_user_name(uid);
}
