#include "launcher/agent/watch/use.h"

/* Threads that take turns on one CPU and then wait for each other are each runnable for only a part
 * of the time. */
enum { BUSY_PERCENT = 20, QUEUE_PERCENT = 30 };

/* On a loaded host, processes queue that have hardly anything to do. */
enum { LEAST_WORK_NS = 50000000 };

/* Of one CPU's time. A process of a build may have lived for much less than the sample. */
static size_t runnable_percent(const struct clock_sample *sample, const struct thread_clocks *it)
{
    struct pin_proc info;
    if (it->is_new && pin_proc_read(it->thread, &info) == 0 && info.state == 'R')
        return 100;
    int64_t runnable = it->recent.running + it->recent.waiting;
    return (size_t)MIN(100 * runnable / MAX(sample->span, 1), 100);
}

size_t use_count(const struct clock_sample *sample, size_t ncpus)
{
    size_t busy = 0, total = 0;
    int64_t work = 0;
    for (size_t i = 0; i < sample->nthreads; i++) {
        size_t percent = runnable_percent(sample, &sample->threads[i]);
        busy += percent >= BUSY_PERCENT;
        total += percent;
        work += sample->threads[i].total.running;
    }
    size_t count = MAX(MAX(busy, (total + 50) / 100), 1);
    bool queues = total > 100 * ncpus + QUEUE_PERCENT && work >= LEAST_WORK_NS;
    return queues ? count : MIN(count, ncpus);
}

bool use_is_starved(const struct clock_sample *sample, size_t ncpus)
{
    int64_t running = 0, runnable = 0;
    for (size_t i = 0; i < sample->nthreads; i++) {
        running += sample->threads[i].recent.running;
        runnable += sample->threads[i].recent.running + sample->threads[i].recent.waiting;
    }
    int64_t due = MIN(runnable, (int64_t)ncpus * sample->span);
    return due - running > sample->span / 4;
}

bool use_update(struct use *use, size_t count, int64_t now)
{
    size_t before = use->threads;
    use->threads = MAX(use->threads, MIN(count, use->last));
    use->last = count;
    use->most_lately = MAX(use->most_lately, count);
    if (count < use->threads && now - use->confirmed < USE_IDLE_MS)
        return use->threads != before;
    if (count < use->threads)
        use->threads = use->most_lately;
    use->confirmed = now;
    use->most_lately = 0;
    return use->threads != before;
}
