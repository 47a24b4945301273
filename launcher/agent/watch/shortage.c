#include "launcher/agent/watch/shortage.h"

#include "launcher/util/alloc.h"

static const struct {
    const char *name;
    int64_t low_percent;
} kinds[SHORTAGE_KINDS] = {
    [SHORT_OF_CLAIM] = {"the job's claim of", 10},
    [SHORT_OF_CGROUP] = {"its cgroup's limit of", 10},
    [SHORT_OF_HOST] = {"the host's", 5}, /* large jobs are sized to nine tenths of it */
};

static struct pin_memory tightest_cgroup(void)
{
    struct pin_memory tightest = {0};
    struct pin_cgroup cgroup;
    for (bool more = pin_cgroup_find(&cgroup, "", 0, "memory"); more;
         more = pin_cgroup_climb(&cgroup)) {
        struct pin_memory memory = pin_memory_of_cgroup(&cgroup);
        if (memory.total > 0 && (tightest.total == 0 || memory.available < tightest.available))
            tightest = memory;
    }
    return tightest;
}

/* Returns the milliseconds until nothing is left at the latest rate, or INT64_MAX. */
static int64_t update(struct supply *supply, struct pin_memory memory)
{
    int64_t fall = supply->last.available - memory.available, elapsed = pin_now() - supply->time;
    supply->last = memory;
    supply->time += elapsed;
    supply->most_available = MAX(supply->most_available, memory.available);
    return fall > 0 ? memory.available / fall * elapsed : INT64_MAX;
}

/* Memory that was low from the start, and stays so, is not running out. */
static bool is_running_out(const struct supply *supply, int64_t low_percent)
{
    int64_t percent = supply->last.total / 100;
    return supply->last.available < low_percent * percent &&
           supply->most_available - supply->last.available >= percent;
}

char *shortage_look(struct shortage *shortage, struct pin_memory claim)
{
    enum { LOOKS_BEFORE_THE_END = 4 };
    const struct pin_memory now[SHORTAGE_KINDS] = {claim, tightest_cgroup(), pin_memory_of_host()};
    char *text = NULL;
    shortage->supplies[SHORT_OF_CLAIM].most_available = claim.total;
    shortage->next_look = INT64_MAX;
    for (size_t kind = 0; kind < SHORTAGE_KINDS; kind++) {
        struct supply *supply = &shortage->supplies[kind];
        int64_t time_left = update(supply, now[kind]);
        shortage->next_look = MIN(shortage->next_look, time_left / LOOKS_BEFORE_THE_END);
        if (text || supply->is_told || !is_running_out(supply, kinds[kind].low_percent))
            continue;
        supply->is_told = true;
        text = xformat("%s of %s %s is left", pin_size_text(now[kind].available).text,
                       kinds[kind].name, pin_size_text(now[kind].total).text);
    }
    return text;
}
