#include "launcher/agent/watch/threads.h"

#include <string.h>

#include "launcher/agent/setup/terms.h"
#include "libpin/sys/proc.h"

/* Each sample takes CPU time from a rank, and most programs start their threads early. */
enum { MIN_INTERVAL_MS = 200, MAX_INTERVAL_MS = 20000 };

/* How many samples in a row must agree before a warning. */
enum { OVERSUBSCRIBED_SAMPLES = 4, OUTSIDE_SAMPLES = 4 };

/* Less CPU time than this marks a library's helper thread, which on a loaded host is runnable too.
 */
enum { BUSY_TICKS = 5 };

/* What a rank's earlier samples found. */
struct thread_history {
    unsigned oversubscribed, outside; /* samples in a row */
    size_t ncpus;
    bool has_warned; /* of too many threads */
    struct pin_text outside_cpus;
};

/* One rank's threads at one moment. */
struct sample {
    hwloc_const_bitmap_t claim; /* NULL if the masks are not to be checked */
    hwloc_const_bitmap_t former;
    struct pin_proc outside; /* the first thread that may run outside the claim, if any */
    hwloc_bitmap_t mask;     /* that thread's */
    size_t runnable, busy;
};

static void sample_thread(void *context, pid_t process, pid_t thread)
{
    (void)process;
    struct sample *sample = context;
    struct pin_proc info;
    if (pin_proc_read(thread, &info) < 0 || info.state == 'Z')
        return;
    if (info.state == 'R') {
        sample->runnable++;
        sample->busy += info.ticks >= BUSY_TICKS;
    }
    if (!sample->claim || sample->outside.state || pin_affinity_get(thread, sample->mask) != 0)
        return;
    if (!hwloc_bitmap_isincluded(sample->mask, sample->claim) &&
        !(sample->former && hwloc_bitmap_isincluded(sample->mask, sample->former)))
        sample->outside = info;
}

/* hwloc, in MPI_Init, visits every CPU and then comes back. It can wait long at a busy one. */
static void check_mask(struct thread_watch *watch, size_t local_rank, const struct sample *sample)
{
    struct thread_history *history = &watch->histories[local_rank];
    struct pin_text cpus = {""};
    if (sample->outside.state)
        cpus = pin_set_text(sample->mask);
    bool stays = sample->outside.state && strcmp(cpus.text, history->outside_cpus.text) == 0;
    history->outside_cpus = cpus;
    history->outside = stays ? history->outside + 1 : 1;
    if (stays && (sample->outside.state == 'S' || history->outside >= OUTSIDE_SAMPLES))
        uplink_warn(
            watch->up, "escape",
            "rank %d (%s) has left its claim of CPUs %s for %s, where other jobs may run; "
            "drop its own binding (taskset, numactl, a launcher's flags), or use --bind-to none",
            watch->part->ranks[local_rank], sample->outside.command,
            pin_set_text(watch->placement->cpus).text, cpus.text);
}

static void check_count(struct thread_watch *watch, size_t local_rank, const struct sample *sample)
{
    struct thread_history *history = &watch->histories[local_rank];
    size_t ncpus = (size_t)hwloc_bitmap_weight(watch->placement->domains[local_rank].cpus);
    /* A rank that has just changed its width may be on its way to another. */
    bool is_short = sample->runnable > ncpus && (history->ncpus ?: ncpus) == ncpus;
    history->oversubscribed = is_short ? history->oversubscribed + 1 : 0;
    history->ncpus = ncpus;
    if (history->has_warned || history->oversubscribed < OVERSUBSCRIBED_SAMPLES ||
        sample->busy <= ncpus)
        return;
    history->has_warned = true;
    uplink_warn(watch->up, "threads",
                "rank %d keeps %zu threads runnable on %zu CPU%s; give it more with "
                "--cpus-per-rank %zu, or run fewer threads",
                watch->part->ranks[local_rank], sample->runnable, ncpus, PIN_PLURAL(ncpus),
                sample->runnable);
}

static void on_sample(void *context)
{
    struct thread_watch *watch = context;
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    bool checks_masks = watch->bound && cpu_hotplug_rebind(&watch->hotplug);
    for (size_t i = 0; i < watch->part->nranks; i++) {
        struct sample sample = {checks_masks ? watch->placement->cpus : NULL, watch->former,
                                .mask = mask};
        if (watch->pids[i] > 0)
            pin_proc_walk(watch->pids[i], sample_thread, &sample);
        check_mask(watch, i, &sample);
        check_count(watch, i, &sample);
    }
    hwloc_bitmap_free(mask);
    watch->interval = MIN(watch->interval * 3 / 2, MAX_INTERVAL_MS);
    timer_start(watch->timer, watch->interval);
}

static void on_kernel_event(void *context)
{
    struct thread_watch *watch = context;
    if (cpu_hotplug_read_event(&watch->hotplug) && watch->timer) {
        watch->interval = MIN_INTERVAL_MS;
        timer_start(watch->timer, 0);
    }
}

void thread_watch_start(struct thread_watch *watch, struct event_base *base)
{
    if (watch->bound) {
        cpu_hotplug_init(&watch->hotplug, watch->up, watch->placement, watch->pids);
        if (watch->hotplug.events >= 0)
            event_add(watch_new(base, watch->hotplug.events, EV_READ, on_kernel_event, watch),
                      NULL);
    }
    watch->histories = xcalloc(watch->part->nranks, sizeof *watch->histories);
    watch->timer = timer_new(base, on_sample, watch);
    watch->interval = MIN_INTERVAL_MS;
    timer_start(watch->timer, watch->interval);
}

void thread_watch_check_programs(const struct part *part, const struct uplink *up)
{
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
        const struct program *program = &part->programs[i];
        if (program->segment && program->segment->width_unasked && !part->request.divides &&
            terms_uses_openmp(program))
            uplink_warn(
                up, "threads",
                "%s uses OpenMP, but each rank gets one core, as Pin leaves the rest of the "
                "node to other jobs; set OMP_NUM_THREADS or --cpus-per-rank for more",
                program->segment->argv.items[0]);
    }
}
