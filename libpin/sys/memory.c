#include "libpin/sys/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

int64_t pin_memory_figure(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++) {
        if (at == text || isspace((unsigned char)at[-1]))
            return strtoll(at + strlen(key), NULL, 10);
    }
    return 0;
}

static int64_t kibibytes(const char *text, const char *key)
{
    return pin_memory_figure(text, key) * 1024;
}

struct pin_memory pin_memory_of_host(void)
{
    char text[4096];
    pin_read_textf(text, sizeof text, "/proc/meminfo");
    return (struct pin_memory){kibibytes(text, "MemTotal:") - kibibytes(text, "Hugetlb:"),
                               kibibytes(text, "MemAvailable:")};
}

int64_t pin_memory_on_node(unsigned node)
{
    char text[4096];
    if (pin_read_textf(text, sizeof text, "/sys/devices/system/node/node%u/meminfo", node) <= 0)
        return -1;
    return kibibytes(text, "MemFree:") + kibibytes(text, "Active(file):") +
           kibibytes(text, "Inactive(file):") + kibibytes(text, "SReclaimable:");
}

/* No limit is written "max" in version 2, and as a huge number in version 1. */
static int64_t read_limit(const struct pin_cgroup *cgroup, const char *name)
{
    int64_t limit = strtoll(pin_cgroup_read(cgroup, name).text, NULL, 10);
    return limit > 0 && limit < INT64_MAX / 2 ? limit : INT64_MAX;
}

/* Only version 1 has totals, and there the plain figures leave out the cgroups below. */
int64_t pin_memory_held_in(const char *folder)
{
    char text[4096];
    pin_read_textf(text, sizeof text, "%s/memory.stat", folder);
    if (strstr(text, "total_rss "))
        return pin_memory_figure(text, "total_rss ") + pin_memory_figure(text, "total_shmem ");
    return pin_memory_figure(text, "anon ") + pin_memory_figure(text, "shmem ");
}

int64_t pin_memory_shared_in(const char *folder)
{
    char text[4096];
    pin_read_textf(text, sizeof text, "%s/memory.stat", folder);
    return pin_memory_figure(text, "shmem ");
}

struct pin_memory pin_memory_of_cgroup(const struct pin_cgroup *cgroup)
{
    /* Above memory.high, a process that cannot swap is all but stopped. */
    int64_t limit = read_limit(cgroup, cgroup->unified ? "memory.max" : "memory.limit_in_bytes");
    int64_t high = cgroup->unified ? read_limit(cgroup, "memory.high") : INT64_MAX;
    if ((limit = MIN(limit, high)) == INT64_MAX)
        return (struct pin_memory){0};
    return (struct pin_memory){limit, MAX(limit - pin_memory_held_in(cgroup->folder), 0)};
}

static int64_t read_count(const char *folder, const char *name, const char *key)
{
    char text[512];
    pin_read_textf(text, sizeof text, "%s/%s", folder, name);
    return pin_memory_figure(text, key);
}

/* Both versions count a kill for any lack of memory, also the host's. */
bool pin_memory_limit_has_killed(const char *folder)
{
    if (read_count(folder, "memory.events", "oom_kill ") > 0)
        return read_count(folder, "memory.events", "oom ") > 0;
    return read_count(folder, "memory.oom_control", "oom_kill ") > 0 &&
           read_count(folder, "memory.max_usage_in_bytes", "") >=
               read_count(folder, "memory.limit_in_bytes", "") / 16 * 15;
}

struct pin_held pin_memory_mapped(pid_t process)
{
    char text[16384]; /* the list of its groups comes first */
    pin_read_textf(text, sizeof text, "/proc/%d/status", process);
    const char *figures = text + strcspn(text, "\n"); /* after its name, which can be anything */
    return (struct pin_held){kibibytes(figures, "RssAnon:"), kibibytes(figures, "RssShmem:"),
                             kibibytes(figures, "VmSwap:")};
}

/* Until its exec, a process has anonymous pages in common with its parent. */
static bool is_forked(pid_t process)
{
    enum { FLAGS_FIELD = 7, PF_FORKNOEXEC = 0x40 };
    char text[512];
    pin_read_textf(text, sizeof text, "/proc/%d/stat", process);
    const char *at = strrchr(text, ')');
    for (int field = 0; at && field < FLAGS_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at && (strtoul(at, NULL, 10) & PF_FORKNOEXEC);
}

int64_t pin_memory_own_at_least(pid_t process)
{
    return is_forked(process) ? 0 : pin_memory_mapped(process).anonymous;
}

struct pin_held pin_memory_own(pid_t process)
{
    enum { NEGLIGIBLE = 32 }; /* shared memory below this part is not worth the walk */
    struct pin_held held = pin_memory_mapped(process);
    bool forked = is_forked(process);
    char text[4096] = "";
    if (forked || held.shared > held.anonymous / NEGLIGIBLE)
        pin_read_textf(text, sizeof text, "/proc/%d/smaps_rollup", process);
    held.shared = kibibytes(text, "Pss_Shmem:");
    if (forked) {
        int64_t written =
            kibibytes(text, "Private_Dirty:") - held.shared - kibibytes(text, "Pss_File:");
        held.anonymous = MIN(held.anonymous, MAX(written, 0));
        held.swapped = kibibytes(text, "SwapPss:");
    }
    return held;
}
