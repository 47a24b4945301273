#include "launcher/agent/watch/counter.h"

#include <stdlib.h>

enum { FIRST_MS = 30, MIN_INTERVAL_MS = 900, MAX_INTERVAL_MS = 30000 };

/* Less is not worth a request to the daemon, which a short launch would notice. */
enum { LEAST_TOLD_MS = 20 };

static int64_t cpu_ms_of(const struct rusage *used)
{
    return (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * 1000 +
           (used->ru_utime.tv_usec + used->ru_stime.tv_usec) / 1000;
}

static struct rusage used_by_reaped(void)
{
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    return used;
}

static void raise_to(struct counter *counter, enum tally_figure figure, int64_t value)
{
    counter->tally.figures[figure] = MAX(counter->tally.figures[figure], value);
}

static void count_used(struct counter *counter, int64_t living_cpu_ms)
{
    struct rusage reaped = used_by_reaped();
    int64_t sampled = 0;
    for (size_t i = 0; counter->memory && i < counter->cores->part->nranks; i++)
        sampled += memory_peak(counter->memory, i);
    raise_to(counter, TALLY_CPU_MS, cpu_ms_of(&reaped) + living_cpu_ms - counter->earlier_cpu_ms);
    raise_to(counter, TALLY_PEAK_BYTES,
             counter->memory ? MAX(sampled, counter->exited_bytes)
                             : (int64_t)reaped.ru_maxrss << 10);
}

/* A daemon from before an upgrade does not say, and its hardware threads then count. */
static int64_t count_cores(const struct cores *cores)
{
    const struct pin_placement *placement = cores_claimed(cores);
    if (!placement)
        return 0;
    return pin_get_int(cores->ask.reply.body, "cores", PIN_MAX_CPUS, NULL)
               ?: hwloc_bitmap_weight(placement->cpus);
}

/* The first figure of the GPUs' load stands for the time before it too. */
static void count_busy_gpus(struct counter *counter, int64_t now)
{
    int64_t percent = counter->gpu_load.percent;
    int64_t span = now - (counter->tally.knows_gpus ? counter->counted : counter->began);
    if (percent < 0)
        return;
    counter->tally.figures[TALLY_GPU_BUSY_MS] += span * percent / 100;
    counter->tally.knows_gpus = true;
}

static void count_held(struct counter *counter)
{
    const struct pin_placement *placement = cores_placement(counter->cores);
    int64_t now = pin_now(), *figures = counter->tally.figures;
    count_busy_gpus(counter, now);
    figures[TALLY_CORE_MS] += (now - counter->counted) * counter->held_cores;
    figures[TALLY_GPU_MS] += (now - counter->counted) * figures[TALLY_GPUS];
    counter->counted = now;
    counter->held_cores = count_cores(counter->cores);
    raise_to(counter, TALLY_CORES, counter->held_cores);
    raise_to(counter, TALLY_GPUS, placement ? hwloc_bitmap_weight(placement->gpus) : 0);
}

static void tell_daemon(struct counter *counter)
{
    const int64_t *figures = counter->tally.figures, *told = counter->told.figures;
    int64_t cpu_ms = figures[TALLY_CPU_MS] - told[TALLY_CPU_MS];
    int64_t gpu_ms = figures[TALLY_GPU_BUSY_MS] - told[TALLY_GPU_BUSY_MS];
    if (cpu_ms + gpu_ms < LEAST_TOLD_MS || counter->tally.is_nested ||
        !pin_get_bool(counter->cores->ask.reply.body, "keeps_accounts", NULL))
        return;
    pin_notify(PIN_REQUEST("used", {"cpu_ms", pin_json_int(cpu_ms)},
                           {"gpu_busy_ms", pin_json_int(gpu_ms)}));
    counter->told = counter->tally;
}

static void tell(struct counter *counter)
{
    const struct pin_placement *placement = cores_claimed(counter->cores);
    uplink_send(counter->cores->up, FRAME_TALLY, 0,
                tally_to_json(&counter->tally, placement ? placement->cpus : NULL));
    tell_daemon(counter);
}

static void on_timer(void *context)
{
    struct counter *counter = context;
    count_held(counter);
    int64_t age = counter->counted - counter->began;
    count_used(counter, age < MIN_INTERVAL_MS ? 0 : descendants_cpu_ms(&counter->living));
    tell(counter);
    timer_start_sparingly(counter->timer, MIN(MAX(age / 8, MIN_INTERVAL_MS), MAX_INTERVAL_MS),
                          counter->counted);
}

void counter_start(struct counter *counter)
{
    const struct cores *cores = counter->cores;
    struct rusage earlier = used_by_reaped();
    counter->earlier_cpu_ms = cpu_ms_of(&earlier);
    counter->began = counter->counted = pin_now();
    counter->tally.is_nested = cores->ask.nested && getenv("PIN_JOB"); /* not a batch job's part */
    counter->timer = timer_new(cores->base, on_timer, counter);
    gpu_load_start(&counter->gpu_load, cores);
    count_held(counter);
    timer_start(counter->timer, FIRST_MS);
}

void counter_update(struct counter *counter)
{
    if (!counter->timer)
        return;
    count_held(counter);
    tell(counter);
}

void counter_add_rank(struct counter *counter, size_t local_rank, const struct rusage *used)
{
    counter->exited_bytes +=
        MAX(memory_peak(counter->memory, local_rank), (int64_t)used->ru_maxrss << 10);
}

void counter_stop(struct counter *counter)
{
    if (!counter->timer)
        return;
    event_drop(&counter->timer);
    descendants_clear(&counter->living);
    gpu_load_stop(&counter->gpu_load);
    count_held(counter);
    count_used(counter, 0);
    counter->tally.is_complete = true;
    tell(counter);
}
