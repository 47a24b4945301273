#include "daemon/favour/tenth.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A little over a tenth, since the correction swings about it. */
static const double others_share = 0.11;

enum { MOST_RISE = 4 };
enum { FULL_CORRECTION_MS = 400 }; /* a shorter time holds too few time slices to be believed */

static double number_after(const char *path, int nwords)
{
    char text[256];
    pin_read_text(AT_FDCWD, path, text, sizeof text);
    const char *at = text;
    for (int i = 0; i < nwords; i++) {
        at += strcspn(at, " ");
        at += strspn(at, " ");
    }
    return (double)strtoll(at, NULL, 10);
}

/* Milliseconds that a hypervisor has given to nobody here. */
static int64_t read_stolen(void)
{
    return (int64_t)(number_after("/proc/stat", 8) * 1000 / (double)sysconf(_SC_CLK_TCK));
}

/* That which leaves a tenth to one cgroup. On a large machine, a few processes would get that by
 * taking their CPUs nearly whole, so they get no more than half a CPU each. */
static double least_weight(int ncpus)
{
    double others = MAX(number_after("/proc/loadavg", 3) - ncpus - 1, 1);
    return MAX((1 - others_share) / others_share / ncpus, 1 / others);
}

static double correction(const struct tenth *tenth, double capacity_ms, double elapsed_ms)
{
    double used = (double)tenth->used / 1e6, left = MAX(capacity_ms - used, 0);
    if (used <= 0)
        return 1;
    double ratio = MIN(left / used * (1 - others_share) / others_share, MOST_RISE);
    return 1 + (ratio - 1) * MIN(elapsed_ms / FULL_CORRECTION_MS, 1);
}

void tenth_update(struct tenth *tenth, int ncpus, int64_t now)
{
    int64_t stolen = read_stolen(), elapsed = now - tenth->when;
    double capacity = (double)(elapsed * ncpus - (stolen - tenth->stolen));
    double weight = tenth->weight * correction(tenth, capacity, (double)elapsed);
    double least = least_weight(ncpus);
    *tenth = (struct tenth){MIN(MAX(weight, least), FULL_WEIGHT), 0, now, stolen};
}
