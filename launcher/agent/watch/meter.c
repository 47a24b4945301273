#include "launcher/agent/watch/meter.h"

#include <stdlib.h>
#include <unistd.h>

#include "launcher/agent/setup/env.h"
#include "launcher/agent/watch/births.h"
#include "launcher/agent/watch/sample.h"
#include "launcher/agent/watch/takers.h"
#include "launcher/job/usage.h"
#include "libpin/sys/cputime.h"

enum { MIN_INTERVAL_MS = 50, MAX_INTERVAL_MS = 1000, NS_PER_MS = 1000000 };
enum { NOTABLE_WAIT_PERCENT = 5 }; /* below it, nobody is looked for */

struct totals {
    struct clock_sample sample;
    int64_t ncpus; /* 0 unless it has some of its own */
    int64_t waiting, most_busy;
    int64_t waiting_oversubscribed; /* while it had more busy threads than CPUs */
    struct takers takers;
};

struct meter {
    const struct part *part;
    const struct pin_placement *placement;
    const pid_t *pids;
    struct event *timer;
    int64_t began, interval;
    struct totals *totals;        /* by local rank */
    struct pin_cputime *at_start; /* by CPU */
    size_t ncpus;
    struct births births;
    struct pin_cpuuse others;
};

/* A thread is busy if it was runnable for half the time since the last sample. Returns the
 * nanoseconds that the threads have waited since. */
static int64_t take_sample(struct totals *totals, pid_t pid, bool has_births)
{
    struct clock_sample *sample = &totals->sample;
    int64_t busy = 0, waiting = 0;
    clock_sample_take(sample, pid, has_births);
    for (size_t i = 0; i < sample->nthreads; i++) {
        struct pin_clocks recent = sample->threads[i].recent;
        waiting += recent.waiting;
        busy += 2 * (recent.waiting + recent.running) > sample->span;
    }
    totals->waiting += waiting;
    totals->waiting_oversubscribed += busy > totals->ncpus ? waiting : 0;
    if (sample->span >= (int64_t)MIN_INTERVAL_MS * NS_PER_MS / 2) /* the last may come at once */
        totals->most_busy = MAX(totals->most_busy, busy);
    return waiting;
}

/* A library's helper thread may be busy for a moment, and that explains no long wait. */
static int64_t busy_threads(const struct totals *totals)
{
    bool was_short = totals->ncpus && 3 * totals->waiting_oversubscribed < totals->waiting;
    return was_short ? MIN(totals->most_busy, totals->ncpus) : totals->most_busy;
}

static hwloc_const_bitmap_t cpus_of(const struct meter *meter, size_t local_rank)
{
    return meter->placement ? meter->placement->domains[local_rank].cpus
                            : meter->part->request.allowed;
}

static void on_sample(void *context)
{
    struct meter *meter = context;
    int64_t began = pin_now();
    struct loser *losers = xcalloc(meter->part->nranks, sizeof *losers);
    size_t nlosers = 0;
    bool has_births = births_look(&meter->births, meter->part->nranks);
    for (size_t i = 0; i < meter->part->nranks; i++) {
        struct totals *totals = &meter->totals[i];
        int64_t waited = meter->pids[i] > 0 ? take_sample(totals, meter->pids[i], has_births) : 0;
        if (100 * waited > NOTABLE_WAIT_PERCENT * totals->sample.span)
            losers[nlosers++] = (struct loser){&totals->takers, cpus_of(meter, i), waited};
    }
    if (nlosers > 0)
        takers_look(&meter->others, losers, nlosers, meter->ncpus);
    free(losers);
    meter->interval = MIN(meter->interval * 9 / 8, MAX_INTERVAL_MS);
    timer_start_sparingly(meter->timer, meter->interval, began);
}

void meter_set_placement(struct meter *meter, const struct pin_placement *placement)
{
    meter->placement = placement;
    for (size_t i = 0; placement && i < placement->nranks; i++) {
        if (meter->pids[i] > 0 || meter->totals[i].ncpus == 0)
            meter->totals[i].ncpus = hwloc_bitmap_weight(placement->domains[i].cpus);
    }
}

struct meter *meter_create(struct event_base *base, const struct part *part,
                           const struct pin_placement *placement, const pid_t pids[])
{
    struct meter *meter = xcalloc(1, sizeof *meter);
    size_t ncpus = (size_t)hwloc_bitmap_last(part->request.allowed) + 1;
    *meter = (struct meter){.part = part,
                            .pids = pids,
                            .timer = timer_new(base, on_sample, meter),
                            .began = pin_now(),
                            .interval = MIN_INTERVAL_MS,
                            .totals = xcalloc(part->nranks, sizeof *meter->totals),
                            .at_start = xcalloc(ncpus, sizeof *meter->at_start),
                            .ncpus = ncpus};
    for (size_t i = 0; i < part->nranks; i++)
        meter->totals[i].sample.time = meter->began;
    meter_set_placement(meter, placement);
    pin_cputime_read(meter->at_start, ncpus, NULL);
    timer_start(meter->timer, meter->interval);
    return meter;
}

void meter_stop(struct meter *meter)
{
    event_drop(&meter->timer);
}

void meter_last_look(struct meter *meter, size_t local_rank)
{
    take_sample(&meter->totals[local_rank], meter->pids[local_rank], true);
}

static int64_t most_interrupt_time(const struct meter *meter, hwloc_const_bitmap_t cpus)
{
    struct pin_cputime *now = xcalloc(meter->ncpus, sizeof *now);
    pin_cputime_read(now, meter->ncpus, NULL);
    int64_t ticks = 0;
    for (size_t cpu = 0; cpu < meter->ncpus; cpu++) {
        if (hwloc_bitmap_isset(cpus, (unsigned)cpu))
            ticks = MAX(ticks, now[cpu].interrupt - meter->at_start[cpu].interrupt);
    }
    free(now);
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

static int64_t milliseconds(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

void meter_send(struct meter *meter, size_t local_rank, const struct rusage *used, int64_t peak,
                int64_t moves, const struct uplink *up)
{
    struct totals *totals = &meter->totals[local_rank];
    const struct pin_domain *domain =
        meter->placement ? &meter->placement->domains[local_rank] : NULL;
    bool has_own = domain && totals->ncpus;
    struct usage usage = {
        .rank = meter->part->ranks[local_rank],
        .host = xstrdup(up->name),
        .cpus = env_cpu_list(domain),
        .taken_by = takers_to_json(&totals->takers),
        .figures = {[USED_NCPUS] = totals->ncpus,
                    [USED_THREADS] = busy_threads(totals),
                    [USED_ELAPSED] = pin_now() - meter->began,
                    [USED_USER] = milliseconds(used->ru_utime),
                    [USED_SYSTEM] = milliseconds(used->ru_stime),
                    [USED_WAITING] = totals->waiting / NS_PER_MS,
                    [USED_INTERRUPTS] = has_own ? most_interrupt_time(meter, domain->cpus) : 0,
                    [USED_SWITCHES] = used->ru_nivcsw,
                    [USED_FAULTS] = used->ru_majflt,
                    [USED_MOVES] = moves,
                    [USED_MEMORY] = MAX(peak, (int64_t)used->ru_maxrss << 10)}};
    uplink_send(up, FRAME_USED, 0, usage_to_json(&usage));
    usage_clear(&usage);
}
