#include "launcher/agent/watch/sample.h"

#include <stdlib.h>

#include "launcher/util/alloc.h"

static void read_clocks(void *context, pid_t process, pid_t thread)
{
    struct clock_sample *sample = context;
    struct pin_clocks total = pin_proc_clocks(thread);
    sample->threads = xgrow(sample->threads, sample->nthreads, sizeof *sample->threads);
    sample->threads[sample->nthreads++] =
        (struct thread_clocks){process, thread, total, total, true};
}

static int by_thread(const void *left, const void *right)
{
    const struct thread_clocks *a = left, *b = right;
    return PIN_COMPARE(a->thread, b->thread);
}

void clock_sample_take(struct clock_sample *sample, pid_t pid)
{
    struct clock_sample now = {.time = pin_now()};
    now.span = (now.time - sample->time) * 1000000;
    pin_proc_walk(pid, read_clocks, &now);
    for (size_t i = 0; sample->threads && i < now.nthreads; i++) {
        struct thread_clocks *it = &now.threads[i];
        const struct thread_clocks *before =
            bsearch(it, sample->threads, sample->nthreads, sizeof *it, by_thread);
        if (!before)
            continue;
        it->recent = (struct pin_clocks){MAX(it->total.running - before->total.running, 0),
                                         MAX(it->total.waiting - before->total.waiting, 0)};
        it->is_new = false;
    }
    if (now.threads)
        qsort(now.threads, now.nthreads, sizeof *now.threads, by_thread);
    free(sample->threads);
    *sample = now;
}
