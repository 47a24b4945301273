#include "launcher/sweep/lost_time.h"

#include <stdlib.h>
#include <unistd.h>

#include "launcher/util/alloc.h"

enum {
    SHORT_MS = 50, /* the kernel's ticks say too little, and reading them would cost too much */
    BUSY_PERCENT = 10,
};

static struct pin_cputime read_ticks(hwloc_const_bitmap_t cpus)
{
    size_t ncpus = (size_t)hwloc_bitmap_last(cpus) + 1;
    struct pin_cputime *each = xcalloc(ncpus, sizeof *each), sum = {0};
    pin_cputime_read(each, ncpus, NULL);
    PIN_FOREACH (cpu, cpus) {
        sum.user += each[cpu].user;
        sum.system += each[cpu].system;
        sum.interrupt += each[cpu].interrupt;
    }
    free(each);
    return sum;
}

void lost_time_begin(struct lost_time *lost, const struct pin_domain *domain)
{
    lost->is_measuring = !lost->last_was_short;
    lost->used = 0;
    if (lost->is_measuring)
        lost->at_start = read_ticks(domain->cpus);
}

void lost_time_on_exit(struct lost_time *lost, const struct rusage *used)
{
    lost->used = (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * 1000 +
                 (used->ru_utime.tv_usec + used->ru_stime.tv_usec) / 1000;
    lost->was_preempted = used->ru_nivcsw > used->ru_nvcsw;
}

/* A task that sleeps loses nothing to others. One that got little may also have been kept out. */
static bool wanted_cpu(const struct lost_time *lost, int64_t elapsed)
{
    return 100 * lost->used >= BUSY_PERCENT * elapsed ||
           (lost->was_preempted && lost->used >= MAX(SHORT_MS, elapsed / 100));
}

int64_t lost_time_end(struct lost_time *lost, const struct pin_domain *domain, int64_t elapsed)
{
    lost->last_was_short = elapsed < SHORT_MS;
    if (!lost->is_measuring || lost->last_was_short || !wanted_cpu(lost, elapsed))
        return -1;
    struct pin_cputime now = read_ticks(domain->cpus);
    int64_t tick = 1000 / sysconf(_SC_CLK_TCK), width = MAX((int64_t)domain->width, 1);
    int64_t interrupts = tick * (now.interrupt - lost->at_start.interrupt);
    int64_t work = tick * (now.user + now.system - lost->at_start.user - lost->at_start.system);
    /* Most kernels count interrupts into the task's CPU time too. */
    int64_t to_others = MIN(work + interrupts - lost->used, width * elapsed - lost->used);
    return MIN(MAX(MAX(to_others, interrupts), 0) / width, elapsed);
}
