#include "pinctl/sample/observe.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/client/client.h"
#include "libpin/client/gpu_status.h"
#include "pinctl/display/gpus.h"
#include "pinctl/sample/growth.h"
#include "pinctl/sample/sources.h"

/* A first span finds who runs, so that only those few need to be followed through a second. */
enum { FINDING_MS = 250, FOLLOWING_MS = 750, LOCATING_MS = 500 };

int observer_init(struct observer *observer, struct pin_error *err)
{
    setenv("HWLOC_PLUGINS_PATH", "", 0); /* they only find devices, and slowly */
    *observer = (struct observer){.topo = pin_topo_load(NULL, err)};
    if (!observer->topo)
        return -1;
    observer->scan.machine = observer->topo->cpus;
    observer->ncpus = (size_t)hwloc_bitmap_last(observer->topo->cpus) + 1;
    observer->before = calloc(observer->ncpus, sizeof *observer->before);
    observer->after = calloc(observer->ncpus, sizeof *observer->after);
    if (!observer->before || !observer->after)
        return pin_fail_memory(err);
    return observer_look(observer, err);
}

void observer_clear(struct observer *observer)
{
    pin_procscan_clear(&observer->scan);
    pin_topo_free(observer->topo);
    free(observer->before);
    free(observer->after);
}

int observer_look(struct observer *observer, struct pin_error *err)
{
    memcpy(observer->before, observer->after, observer->ncpus * sizeof *observer->after);
    if (pin_cputime_read(observer->after, observer->ncpus, err) < 0)
        return -1;
    return pin_procscan_update(&observer->scan, pin_now(), err);
}

static int begin(const struct observer *observer, struct sample *sample, struct pin_error *err)
{
    if (sample_init(sample, observer->topo, err) < 0 || jobs_read(sample, err) < 0)
        return -1;
    sample->caller = geteuid();
    if (sample->pretend)
        return 0;
    sample->partial = observer->scan.partial;
    return processes_add(sample, &observer->scan, err);
}

/* Where others' processes are hidden, whatever keeps a CPU busy may be pinned to it. */
static int find_load(const struct observer *observer, struct sample *sample, struct pin_error *err)
{
    PIN_FOREACH (cpu, sample->topo->cpus) {
        struct pin_cputime *percent = &sample->cpus[cpu].percent;
        *percent = pin_cputime_percent(&observer->before[cpu], &observer->after[cpu]);
        const struct pin_core *core = &sample->topo->cores[pin_topo_core_of(sample->topo, cpu)];
        if (sample->partial && 100 - percent->idle >= PIN_BUSY_PERCENT &&
            sample_occupy(sample, core->cpus) < 0)
            return pin_fail_memory(err);
    }
    return processes_find_busy(sample, &observer->scan, err);
}

int observe_placement(struct observer *observer, struct sample *sample, struct pin_error *err)
{
    return begin(observer, sample, err) < 0 ? -1 : find_load(observer, sample, err);
}

/* The counters at the start of the second span. */
struct baseline {
    int64_t when;
    struct interrupts interrupts;
    struct pin_cpuuse use;
    struct usage *totals; /* one for each process */
};

static int follow_from(struct baseline *baseline, struct sample *sample, struct pin_error *err)
{
    baseline->when = pin_now();
    if (!(baseline->totals = calloc(sample->nprocesses + 1, sizeof *baseline->totals)))
        return pin_fail_memory(err);
    for (size_t i = 0; i < sample->nprocesses; i++) {
        struct process *process = &sample->processes[i];
        baseline->totals[i] = procfs_totals(process);
        process->memlock = procfs_memlock(process);
        if (process_is_rank(process))
            process->shm = procfs_shm(process);
        if (process->job && procfs_find_escapes(process, process->escaped_to) < 0)
            return pin_fail_memory(err);
    }
    if (quotas_begin(sample, err) < 0 || pin_cpuuse_update(&baseline->use, err) < 0)
        return -1;
    return interrupts_read(&baseline->interrupts, "", sample->ncpus, err);
}

/* One look is not enough: hwloc, in MPI_Init, visits every CPU and then comes back. */
static int confirm_escapes(struct process *process)
{
    if (hwloc_bitmap_iszero(process->escaped_to))
        return 0;
    hwloc_bitmap_t again = hwloc_bitmap_alloc();
    int result = again ? procfs_find_escapes(process, again) : -1;
    if (result == 0 && !hwloc_bitmap_isequal(again, process->escaped_to))
        hwloc_bitmap_zero(process->escaped_to);
    hwloc_bitmap_free(again);
    return result;
}

static int follow_to_now(struct baseline *baseline, struct sample *sample, struct pin_error *err)
{
    int64_t ms = pin_now() - baseline->when;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        struct process *process = &sample->processes[i];
        process->usage = procfs_usage(process, &baseline->totals[i], ms);
        if (confirm_escapes(process) < 0)
            return pin_fail_memory(err);
    }
    quotas_end(sample);
    if (pin_cpuuse_update(&baseline->use, err) < 0)
        return -1;
    struct interrupts now;
    int result = interrupts_read(&now, "", sample->ncpus, err);
    if (result == 0)
        interrupts_compare(sample, &baseline->interrupts, &now, ms);
    interrupts_clear(&now);
    return result;
}

static int follow(struct observer *observer, struct sample *sample, struct pin_error *err)
{
    struct baseline baseline = {0};
    int result = follow_from(&baseline, sample, err);
    if (result == 0) {
        usleep(FOLLOWING_MS * 1000);
        result = follow_to_now(&baseline, sample, err);
    }
    if (result == 0)
        result =
            observer_look(observer, err) ?: load_add(sample, &observer->scan, &baseline.use, err);
    interrupts_clear(&baseline.interrupts);
    pin_cpuuse_clear(&baseline.use);
    free(baseline.totals);
    return result < 0 ? -1 : find_load(observer, sample, err);
}

/* As many as time allows. */
static int locate_memory(struct sample *sample, struct pin_error *err)
{
    int64_t deadline = pin_now() + LOCATING_MS;
    for (size_t i = 0; i < sample->nprocesses && pin_now() < deadline; i++) {
        struct process *process = &sample->processes[i];
        if (process->nbusy > 0 && procfs_locate_memory(sample, process) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

static int64_t limit_in_bytes(rlim_t limit)
{
    return (int64_t)MIN(limit, SAMPLE_UNLIMITED);
}

static int read_fabric(struct sample *sample, struct pin_error *err)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    sample->memlock = limit_in_bytes(limit.rlim_cur);
    sample->most_memlock = limit_in_bytes(limit.rlim_max);
    sample->shm = pin_shm_read("/dev/shm");
    sample->cma_ban = pin_cma_probe();

    struct pin_ports ports = pin_ports_read();
    sample->ports = calloc(ports.count + 1, sizeof *sample->ports);
    for (; sample->ports && sample->nports < ports.count; sample->nports++) {
        const struct pin_port *port = &ports.items[sample->nports];
        char received[PIN_PORT_TEXT];
        pin_port_attribute(port, "counters/port_rcv_packets", received);
        sample->ports[sample->nports] = (struct port_sample){*port, strcmp(received, "0") == 0};
    }
    free(ports.items);
    return sample->ports ? 0 : pin_fail_memory(err);
}

/* Kernels run with pauses between them, so one look does not show a card to be idle. */
static int look_at_idle_gpus(struct sample *sample, int64_t first_look, struct pin_error *err)
{
    bool any = false;
    for (size_t i = 0; i < pin_get_length(sample->status, "gpus", NULL); i++)
        any |= gpu_is_idle(sample->status, pin_get_item(sample->status, "gpus", i));
    if (!any)
        return 0;
    usleep(1000 * (useconds_t)MAX(first_look + FOLLOWING_MS - pin_now(), 0));
    sample->later_status = pin_call_status(err);
    return sample->later_status ? pin_status_add_gpu_use(sample->later_status, GPU_TIMEOUT_MS, err)
                                : -1;
}

static int observe(struct observer *observer, struct sample *sample, struct growth *growth,
                   struct pin_error *err)
{
    usleep(FINDING_MS * 1000);
    if (observer_look(observer, err) < 0 || begin(observer, sample, err) < 0 ||
        read_fabric(sample, err) < 0 ||
        pin_status_add_gpu_use(sample->status, GPU_TIMEOUT_MS, err) < 0)
        return -1;
    int64_t first_look = pin_now();
    if (!sample->pretend && (follow(observer, sample, err) < 0 || locate_memory(sample, err) < 0 ||
                             growth_follow(growth, sample, &observer->scan, err) < 0))
        return -1;
    return look_at_idle_gpus(sample, first_look, err);
}

int observe_all(struct observer *observer, struct sample *sample, struct pin_error *err)
{
    *sample = (struct sample){0};
    struct growth growth;
    int result =
        growth_begin(&growth, &observer->scan, err) ?: observe(observer, sample, &growth, err);
    growth_clear(&growth);
    return result;
}
