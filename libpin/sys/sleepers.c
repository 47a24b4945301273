#include "libpin/sys/sleepers.h"

#include <stdlib.h>

enum {
    /* The kernel charges a running thread at each tick, and ticks are at least 1 ms apart. */
    UNEXPLAINED_NANOSECONDS = 900000,
    WATCHED_MS = 5000,
};

/* One reading of all threads. */
struct walk {
    DIR *folder;
    const struct pin_sleepers *before; /* sorted by id */
    struct pin_sleepers *found;
    hwloc_bitmap_t *masks; /* the different ones, and then one for scratch */
    size_t nmasks;
    int64_t now;
};

void pin_process_clock_read(struct pin_process_clock *clock, pid_t pid)
{
    struct timespec time;
    bool is_read = (clock->id || clock_getcpuclockid(pid, &clock->id) == 0) &&
                   !clock_gettime(clock->id, &time);
    clock->time = is_read ? (int64_t)time.tv_sec * 1000000000 + time.tv_nsec : -1;
}

void pin_sleepers_clear(struct pin_sleepers *sleepers)
{
    free(sleepers->threads);
    *sleepers = (struct pin_sleepers){0};
}

static int64_t runnable(struct pin_clocks clocks)
{
    return clocks.running + clocks.waiting;
}

/* A clock at 0 is that of a thread that is about to start, or of a kernel that does not tell. */
static void note_clocks(struct pin_known_thread *thread, struct pin_clocks clocks, int64_t now)
{
    if (clocks.running == 0 || runnable(clocks) != runnable(thread->clocks))
        thread->ran_at = now;
    thread->clocks = clocks;
}

/* Returns their CPU time. */
static int64_t read_watched(struct pin_sleepers *sleepers, int64_t now)
{
    int64_t sum = 0;
    for (size_t i = 0; i < sleepers->nwatched; i++) {
        struct pin_known_thread *thread = &sleepers->threads[i];
        note_clocks(thread, pin_proc_clocks(thread->id), now);
        sum += thread->clocks.running;
    }
    return sum;
}

/* The clocks of a thread stand still while it waits for a CPU, so its state has the last word. */
static bool is_awake(struct pin_known_thread *thread, int64_t now)
{
    struct pin_proc info;
    if (thread->ran_at > 0 && now - thread->ran_at > WATCHED_MS)
        thread->ran_at = pin_proc_read(thread->id, &info) == 0 && info.state == 'R' ? now : 0;
    return thread->ran_at > 0;
}

/* Among the first `count` threads. */
static void choose_watched(struct pin_sleepers *sleepers, size_t count, int64_t now)
{
    sleepers->nwatched = 0;
    for (size_t i = 0; i < count; i++) {
        struct pin_known_thread thread = sleepers->threads[i];
        thread.is_watched = thread.shows_mask || is_awake(&thread, now);
        size_t place = thread.is_watched ? sleepers->nwatched++ : i;
        sleepers->threads[i] = sleepers->threads[place];
        sleepers->threads[place] = thread;
        sleepers->others += thread.is_watched ? 0 : thread.clocks.running;
    }
}

static int by_id(const void *left, const void *right)
{
    return PIN_COMPARE(((const struct pin_known_thread *)left)->id,
                       ((const struct pin_known_thread *)right)->id);
}

static int add_scratch_mask(struct walk *walk)
{
    hwloc_bitmap_t *masks = pin_with_room(walk->masks, walk->nmasks, sizeof(hwloc_bitmap_t));
    if (!masks)
        return -1;
    walk->masks = masks;
    return (masks[walk->nmasks++] = hwloc_bitmap_alloc()) ? 0 : -1;
}

static int note_mask(struct walk *walk, struct pin_known_thread *thread, hwloc_const_bitmap_t mask)
{
    for (size_t i = walk->nmasks - 1; i-- > 0;) {
        if (hwloc_bitmap_isequal(walk->masks[i], mask))
            return 0;
    }
    thread->shows_mask = true;
    return add_scratch_mask(walk);
}

/* Unless the last update read all threads, some of an unwatched one's running and any of its
 * waiting may be much older than that. */
static int64_t runnable_lately(const struct pin_sleepers *sleepers, struct pin_clocks before,
                               struct pin_clocks after)
{
    return sleepers->are_all_read
               ? runnable(after) - runnable(before)
               : MAX(after.running - before.running - UNEXPLAINED_NANOSECONDS, 0);
}

static void read_thread(const struct walk *walk, struct pin_known_thread *thread)
{
    const struct pin_sleepers *all = walk->before;
    const struct pin_known_thread *before =
        all->count ? bsearch(thread, all->threads, all->count, sizeof *before, by_id) : NULL;
    struct pin_clocks clocks = pin_proc_clocks_in(walk->folder, thread->id);
    if (before && before->clocks.running > 0) {
        thread->clocks = before->clocks;
        thread->ran_at = before->ran_at;
        thread->unwatched = before->is_watched ? 0 : runnable_lately(all, before->clocks, clocks);
    } else {
        thread->clocks = clocks;
        thread->ran_at = pin_proc_runs_in(walk->folder, thread->id) ? walk->now : 0;
    }
    note_clocks(thread, clocks, walk->now);
}

/* A mask costs a tenth of a file, so an unpinned thread is never read, nor watched. */
static int add_thread(struct walk *walk, pid_t id)
{
    struct pin_known_thread *all =
        pin_with_room(walk->found->threads, walk->found->count, sizeof *all);
    if (!all)
        return -1;
    walk->found->threads = all;
    struct pin_known_thread *thread = &all[walk->found->count++];
    *thread = (struct pin_known_thread){.id = id};
    hwloc_bitmap_t mask = walk->masks[walk->nmasks - 1];
    if (pin_affinity_get(id, mask) < 0 || hwloc_bitmap_isincluded(walk->found->machine, mask))
        return 0;
    read_thread(walk, thread);
    return note_mask(walk, thread, mask);
}

static int read_all(struct pin_sleepers *sleepers, pid_t pid, int64_t now)
{
    if (sleepers->count > 0)
        qsort(sleepers->threads, sleepers->count, sizeof *sleepers->threads, by_id);
    struct pin_sleepers before = *sleepers;
    *sleepers = (struct pin_sleepers){.machine = before.machine, .are_all_read = true};
    struct walk walk = {pin_proc_threads(pid), &before, sleepers, .now = now};
    int result = add_scratch_mask(&walk);
    for (pid_t id; result == 0 && (id = pin_proc_next(walk.folder));)
        result = add_thread(&walk, id);
    if (walk.folder)
        closedir(walk.folder);
    for (size_t i = 0; i < walk.nmasks; i++)
        hwloc_bitmap_free(walk.masks[i]);
    free(walk.masks);
    pin_sleepers_clear(&before);
    return result;
}

/* Threads run between two readings. In this order, that is never taken for another's running. */
int pin_sleepers_update(struct pin_sleepers *sleepers, pid_t pid, size_t nthreads,
                        struct pin_process_clock clock, int64_t now)
{
    for (size_t i = 0; i < sleepers->nwatched; i++)
        sleepers->threads[i].unwatched = 0;
    if (sleepers->count == nthreads && clock.time >= 0 &&
        clock.time - read_watched(sleepers, now) - sleepers->others < UNEXPLAINED_NANOSECONDS) {
        choose_watched(sleepers, sleepers->nwatched, now);
        sleepers->are_all_read = false;
        return 0;
    }
    if (read_all(sleepers, pid, now) < 0)
        return -1;
    choose_watched(sleepers, sleepers->count, now);
    int64_t watched = read_watched(sleepers, now);
    pin_process_clock_read(&clock, pid);
    sleepers->others = clock.time - watched;
    return 0;
}
