#include "pinctl/sample/growth.h"

#include <stdlib.h>
#include <unistd.h>

#include "libpin/sys/memory.h"
#include "pinctl/sample/sources.h"

enum {
    LATER_SPANS = 2,
    LOOKS_PER_SPAN = 11, /* over a second, for a program that takes memory once a second */
    LOOK_MS = 100,
    LEAST_GROWTH = 1 << 20, /* in each span */
};

/* Sizes are bytes. */
struct grower {
    pid_t pid;
    int64_t first, at_span_start, last;
    int64_t peak, deepest_fall;
};

static int64_t size_of(pid_t pid)
{
    struct pin_held held = pin_memory_mapped(pid);
    return held.anonymous + held.shared + held.swapped;
}

int growth_begin(struct growth *growth, const struct pin_procscan *scan, struct pin_error *err)
{
    *growth =
        (struct growth){.suspects = pin_calloc(scan->nprocesses + 1, sizeof *growth->suspects, err),
                        .began = pin_now()};
    for (size_t i = 0; growth->suspects && i < scan->nprocesses; i++) {
        const struct pin_process *process = &scan->processes[i];
        if (process->info.kernel || process->pid == getpid())
            continue;
        int64_t size = size_of(process->pid);
        growth->suspects[growth->nsuspects++] =
            (struct grower){process->pid, .first = size, .at_span_start = size, .peak = size};
    }
    return growth->suspects ? 0 : -1;
}

void growth_clear(struct growth *growth)
{
    free(growth->suspects);
}

static void look(struct growth *growth)
{
    for (struct grower *it = growth->suspects; it < growth->suspects + growth->nsuspects; it++) {
        it->last = size_of(it->pid);
        it->peak = MAX(it->peak, it->last);
        it->deepest_fall = MAX(it->deepest_fall, it->peak - it->last);
    }
}

static void end_span(struct growth *growth)
{
    size_t nkept = 0;
    for (size_t i = 0; i < growth->nsuspects; i++) {
        struct grower it = growth->suspects[i];
        if (it.last - it.at_span_start < LEAST_GROWTH)
            continue;
        it.at_span_start = it.last;
        growth->suspects[nkept++] = it;
    }
    growth->nsuspects = nkept;
}

/* The limit that leaves it least. */
static void find_room(struct memory_growth *growth, pid_t pid)
{
    growth->room = pin_memory_of_host().available;
    struct pin_cgroup cgroup;
    for (bool more = pin_cgroup_find(&cgroup, "", pid, "memory"); more;
         more = pin_cgroup_climb(&cgroup)) {
        struct pin_memory memory = pin_memory_of_cgroup(&cgroup);
        if (memory.total > 0 && memory.available < growth->room) {
            growth->room = memory.available;
            growth->limit = memory.total;
        }
    }
}

int growth_follow(struct growth *growth, struct sample *sample, const struct pin_procscan *scan,
                  struct pin_error *err)
{
    look(growth);
    end_span(growth);
    for (int span = 0; span < LATER_SPANS && growth->nsuspects > 0; span++) {
        for (int i = 0; i < LOOKS_PER_SPAN; i++) {
            usleep(LOOK_MS * 1000);
            look(growth);
        }
        end_span(growth);
    }
    int64_t ms = pin_now() - growth->began;
    for (struct grower *it = growth->suspects; it < growth->suspects + growth->nsuspects; it++) {
        const struct pin_process *scanned = pin_procscan_find(scan, it->pid);
        /* One that takes memory and frees it again may be larger at each span's end by chance. */
        if (!scanned || it->last - it->first < 2 * it->deepest_fall)
            continue;
        struct process *process = processes_get(sample, scan, scanned, err);
        if (!process)
            return -1;
        process->growth =
            (struct memory_growth){.size = it->last, .rate = (it->last - it->first) * 1000 / ms};
        find_room(&process->growth, it->pid);
    }
    return 0;
}
