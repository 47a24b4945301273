#include "pinctl/doctor/throttles.h"

#include <stdlib.h>
#include <string.h>

static int64_t read_count(const struct pin_cgroup *cgroup, const char *key)
{
    struct pin_cgroup_text stat = pin_cgroup_read(cgroup, "cpu.stat");
    const char *at = strstr(stat.text, key);
    return at ? strtoll(at + strlen(key), NULL, 10) : 0;
}

/* The first call leaves the totals, and the second their growth. */
static void count(struct throttle *throttle)
{
    throttle->periods = read_count(&throttle->cgroup, "nr_periods ") - throttle->periods;
    throttle->throttled = read_count(&throttle->cgroup, "nr_throttled ") - throttle->throttled;
}

static bool is_listed(const struct sample *sample, const struct pin_cgroup *cgroup)
{
    for (size_t i = 0; i < sample->nthrottles; i++) {
        if (strcmp(sample->throttles[i].cgroup.folder, cgroup->folder) == 0)
            return true;
    }
    return false;
}

static int add_cgroups_of(struct sample *sample, const struct suspect *suspect)
{
    struct pin_cgroup cgroup;
    for (bool more = pin_cgroup_find(&cgroup, "", suspect->pid, "cpu");
         more && !is_listed(sample, &cgroup); more = pin_cgroup_climb(&cgroup)) {
        double quota = pin_cgroup_quota(&cgroup);
        if (quota == 0)
            continue;
        struct throttle *all = reallocarray(sample->throttles, sample->nthrottles + 1, sizeof *all);
        if (!all)
            return -1;
        sample->throttles = all;
        all[sample->nthrottles] =
            (struct throttle){.cgroup = cgroup, .quota = quota, .member = suspect};
        count(&all[sample->nthrottles++]);
    }
    return 0;
}

int throttles_begin(struct sample *sample, struct pin_error *err)
{
    for (size_t i = 0; i < sample->nsuspects; i++) {
        if (add_cgroups_of(sample, &sample->suspects[i]) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

void throttles_end(struct sample *sample)
{
    for (size_t i = 0; i < sample->nthrottles; i++)
        count(&sample->throttles[i]);
}
