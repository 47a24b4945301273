/* The CPU quotas that the sample's processes run under. */
#include <stdlib.h>
#include <string.h>

#include "pinctl/sample/sources.h"

static int64_t read_count(const struct pin_cgroup *cgroup, const char *key)
{
    struct pin_cgroup_text stat = pin_cgroup_read(cgroup, "cpu.stat");
    const char *at = strstr(stat.text, key);
    return at ? strtoll(at + strlen(key), NULL, 10) : 0;
}

/* The first call leaves the totals, and the second their growth. */
static void count(struct quota_use *quota_use)
{
    quota_use->periods = read_count(&quota_use->cgroup, "nr_periods ") - quota_use->periods;
    quota_use->throttled = read_count(&quota_use->cgroup, "nr_throttled ") - quota_use->throttled;
}

static bool is_listed(const struct sample *sample, const struct pin_cgroup *cgroup)
{
    for (size_t i = 0; i < sample->nquotas; i++) {
        if (strcmp(sample->quotas[i].cgroup.folder, cgroup->folder) == 0)
            return true;
    }
    return false;
}

static int add_cgroups_of(struct sample *sample, size_t member)
{
    struct pin_cgroup cgroup;
    for (bool more = pin_cgroup_find(&cgroup, "", sample->processes[member].pid, "cpu");
         more && !is_listed(sample, &cgroup); more = pin_cgroup_climb(&cgroup)) {
        double quota = pin_cgroup_quota(&cgroup);
        if (quota == 0)
            continue;
        struct quota_use *all = reallocarray(sample->quotas, sample->nquotas + 1, sizeof *all);
        if (!all)
            return -1;
        sample->quotas = all;
        all[sample->nquotas] =
            (struct quota_use){.cgroup = cgroup, .quota = quota, .member = member};
        count(&all[sample->nquotas++]);
    }
    return 0;
}

int quotas_begin(struct sample *sample, struct pin_error *err)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (add_cgroups_of(sample, i) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

void quotas_end(struct sample *sample)
{
    for (size_t i = 0; i < sample->nquotas; i++)
        count(&sample->quotas[i]);
}
