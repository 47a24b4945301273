#include "libpin/sys/cputime.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum column { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, COLUMNS };

static struct pin_cputime parse(char *columns)
{
    int64_t ticks[COLUMNS];
    for (int i = 0; i < COLUMNS; i++)
        ticks[i] = strtoll(columns, &columns, 10);
    return (struct pin_cputime){.user = ticks[USER] + ticks[NICE],
                                .system = ticks[SYSTEM],
                                .interrupt = ticks[IRQ] + ticks[SOFTIRQ],
                                .idle = ticks[IDLE] + ticks[IOWAIT]};
}

int pin_cputime_read(struct pin_cputime cpus[], size_t ncpus, struct pin_error *err)
{
    FILE *stat = fopen("/proc/stat", "re");
    if (!stat)
        return pin_fail_errno(err, "cannot read /proc/stat");
    char line[256], *columns;
    while (fgets(line, sizeof line, stat) && strncmp(line, "cpu", 3) == 0) {
        size_t cpu = strtoul(line + 3, &columns, 10);
        if (isdigit((unsigned char)line[3]) && cpu < ncpus)
            cpus[cpu] = parse(columns);
    }
    fclose(stat);
    return 0;
}

/* The kernel's counts can step back a little. */
static int64_t growth(int64_t before, int64_t after)
{
    return MAX(after - before, 0);
}

struct pin_cputime pin_cputime_percent(const struct pin_cputime *before,
                                       const struct pin_cputime *after)
{
    struct pin_cputime spent = {
        growth(before->user, after->user), growth(before->system, after->system),
        growth(before->interrupt, after->interrupt), growth(before->idle, after->idle)};
    int64_t all = spent.user + spent.system + spent.interrupt + spent.idle;
    if (all == 0)
        return (struct pin_cputime){.idle = 100};
    return (struct pin_cputime){100 * spent.user / all, 100 * spent.system / all,
                                100 * spent.interrupt / all, 100 * spent.idle / all};
}
