#include "launcher/agent/claim/rebind.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "libpin/sys/proc.h"

/* A thread that is made during a pass has its parent's old mask. */
enum { MOST_PASSES = 4 };

static void map(hwloc_bitmap_t set, hwloc_const_bitmap_t from, hwloc_const_bitmap_t to)
{
    if (pin_set_map(set, from, to) < 0)
        must(NULL);
}

void rebind_record(struct rebind *rebind, hwloc_const_bitmap_t from, hwloc_const_bitmap_t to)
{
    if (!rebind->start) {
        rebind->start = must(hwloc_bitmap_dup(from));
        rebind->current = must(hwloc_bitmap_dup(from));
        rebind->images = xcalloc((size_t)hwloc_bitmap_weight(from), sizeof *rebind->images);
        int *image = rebind->images;
        PIN_FOREACH (cpu, from)
            *image++ = cpu;
    }
    hwloc_bitmap_t one = rebind->previous ?: must(hwloc_bitmap_alloc());
    for (int i = 0, count = hwloc_bitmap_weight(rebind->start); i < count; i++) {
        hwloc_bitmap_only(one, (unsigned)rebind->images[i]);
        map(one, from, to);
        rebind->images[i] = hwloc_bitmap_first(one);
    }
    rebind->previous = rebind->current;
    rebind->current = one;
    hwloc_bitmap_copy(rebind->current, to);
    rebind->moves++;
}

static void map_from_start(const struct rebind *rebind, hwloc_bitmap_t mask)
{
    hwloc_bitmap_t bound = must(hwloc_bitmap_dup(mask));
    const int *image = rebind->images;
    hwloc_bitmap_zero(mask);
    PIN_FOREACH (cpu, rebind->start) {
        if (hwloc_bitmap_isset(bound, (unsigned)cpu))
            hwloc_bitmap_set(mask, (unsigned)*image);
        image++;
    }
    if (hwloc_bitmap_isequal(bound, rebind->start))
        hwloc_bitmap_copy(mask, rebind->current);
    hwloc_bitmap_free(bound);
}

static bool has_whole_domain(const struct rebind *rebind, pid_t process)
{
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    bool has = pin_affinity_get(process, mask) == 0 && hwloc_bitmap_isequal(mask, rebind->current);
    hwloc_bitmap_free(mask);
    return has;
}

bool rebind_late_thread(const struct rebind *rebind, pid_t process, pid_t thread,
                        hwloc_bitmap_t mask)
{
    if (!rebind->start || hwloc_bitmap_isequal(mask, rebind->current))
        return false;
    /* LLVM's and Intel's OpenMP give every new thread the whole mask of the start. */
    bool is_outside = !hwloc_bitmap_isincluded(mask, rebind->current);
    if (!is_outside &&
        !(hwloc_bitmap_isequal(mask, rebind->start) && has_whole_domain(rebind, process)))
        return false;
    if (hwloc_bitmap_isincluded(mask, rebind->start))
        map_from_start(rebind, mask);
    else if (hwloc_bitmap_isincluded(mask, rebind->previous))
        map(mask, rebind->previous, rebind->current);
    else
        return false; /* it has gone elsewhere on purpose */
    return pin_affinity_set(thread, mask) == 0;
}

struct pass {
    const struct rebind *rebind;
    hwloc_bitmap_t mask;
    bool has_changed;
};

static void rebind_thread(void *context, pid_t process, pid_t thread)
{
    struct pass *pass = context;
    const struct rebind *rebind = pass->rebind;
    if (pin_affinity_get(thread, pass->mask) < 0)
        return;
    if (!hwloc_bitmap_isincluded(pass->mask, rebind->previous)) {
        pass->has_changed |= rebind_late_thread(rebind, process, thread, pass->mask);
    } else if (!hwloc_bitmap_isincluded(pass->mask, rebind->current) ||
               hwloc_bitmap_isequal(pass->mask, rebind->previous)) {
        map(pass->mask, rebind->previous, rebind->current);
        pass->has_changed |= pin_affinity_set(thread, pass->mask) == 0;
    }
}

void rebind_process(const struct rebind *rebind, pid_t pid)
{
    struct pass pass = {rebind, must(hwloc_bitmap_alloc()), true};
    for (int i = 0; i < MOST_PASSES && pass.has_changed; i++) {
        pass.has_changed = false;
        pin_proc_walk(pid, rebind_thread, &pass);
    }
    hwloc_bitmap_free(pass.mask);
}

struct migration {
    pid_t pid;
    struct pin_mask from, to;
};

static void migrate_process(void *context, pid_t process, pid_t thread)
{
    const struct migration *migration = context;
    if (process == thread) /* the kernel counts one bit less than it is told */
        syscall(SYS_migrate_pages, process, 8 * MAX(migration->from.size, migration->to.size) + 1,
                migration->from.words, migration->to.words);
}

static void *migrate(void *context)
{
    struct migration *migration = context;
    pin_proc_walk(migration->pid, migrate_process, migration);
    free(migration);
    return NULL;
}

void rebind_memory(pid_t pid, hwloc_const_bitmap_t from, hwloc_const_bitmap_t to)
{
    struct migration *migration = xcalloc(1, sizeof *migration);
    migration->pid = pid;
    pin_mask_from_set(&migration->from, from);
    pin_mask_from_set(&migration->to, to);
    pthread_t thread;
    if (pthread_create(&thread, NULL, migrate, migration) == 0)
        pthread_detach(thread);
    else
        free(migration);
}
