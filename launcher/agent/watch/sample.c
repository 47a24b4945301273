#include "launcher/agent/watch/sample.h"

#include <stdlib.h>

#include "launcher/agent/watch/kept_file.h"
#include "launcher/util/alloc.h"

struct search {
    struct clock_sample *before;
    struct thread_clocks *found;
    size_t nfound;
};

static int by_thread(const void *left, const void *right)
{
    const struct thread_clocks *a = left, *b = right;
    return PIN_COMPARE(a->thread, b->thread);
}

static void add_thread(void *context, pid_t process, pid_t thread)
{
    struct search *search = context;
    struct thread_clocks it = {process, thread, .is_new = true, .file = -1}, *known = NULL;
    if (search->before->threads)
        known =
            bsearch(&it, search->before->threads, search->before->nthreads, sizeof it, by_thread);
    if (known) {
        it = *known;
        known->file = -1;
    }
    search->found = xgrow(search->found, search->nfound, sizeof it);
    search->found[search->nfound++] = it;
}

static void find_threads(struct clock_sample *sample, pid_t pid)
{
    struct search search = {.before = sample};
    pin_proc_walk(pid, add_thread, &search);
    if (search.found)
        qsort(search.found, search.nfound, sizeof *search.found, by_thread);
    for (size_t i = 0; i < sample->nthreads; i++)
        pin_close(&sample->threads[i].file);
    free(sample->threads);
    sample->threads = search.found;
    sample->nthreads = search.nfound;
}

/* False if it has ended since the last look. */
static bool read_clocks(struct thread_clocks *it)
{
    char text[96], *rest;
    bool was_open = it->file >= 0;
    ssize_t length = kept_file_read(&it->file, text, sizeof text, "/proc/%d/task/%d/schedstat",
                                    it->process, it->thread);
    if (length < 0 && was_open)
        return false;
    struct pin_clocks before = it->total;
    it->total.running = strtoll(text, &rest, 10);
    it->total.waiting = strtoll(rest, NULL, 10);
    it->recent = (struct pin_clocks){MAX(it->total.running - before.running, 0),
                                     MAX(it->total.waiting - before.waiting, 0)};
    return true;
}

void clock_sample_take(struct clock_sample *sample, pid_t pid, bool has_births)
{
    int64_t now = pin_now();
    sample->span = (now - sample->time) * 1000000;
    sample->time = now;
    bool are_known = !has_births && sample->nthreads > 0;
    for (size_t i = 0; i < sample->nthreads; i++) {
        sample->threads[i].is_new = false;
        are_known &= sample->threads[i].file >= 0; /* or its id may be another's by now */
    }
    if (!are_known || pid == 0)
        find_threads(sample, pid);
    size_t nleft = 0;
    for (size_t i = 0; i < sample->nthreads; i++) {
        if (read_clocks(&sample->threads[i]))
            sample->threads[nleft++] = sample->threads[i];
    }
    sample->nthreads = nleft;
}
