#include "daemon/ledger/idle.h"

#include <string.h>

#include "daemon/ledger/nesting.h"
#include "libpin/sys/proc.h"

/* MPI_Init sleeps for up to 200 ms at a time, and a young job has to be quieter. Another user's has
 * to be quiet for longer, since a pause for its input is no reason to lie on it. */
enum { SPAN_MS = 250, LONG_SPAN_MS = 2000, PERCENT = 10, YOUNG_MS = 2000, YOUNG_PERCENT = 2 };

/* A job on several hosts may hold these cores while it gets the others. */
enum { UNSTARTED_MS = 10000 };

/* With more holders, a millisecond for each: looks then take a fixed part of the time. */
enum { BETWEEN_LOOKS_MS = 10 };

struct activity {
    int64_t running; /* nanoseconds */
    bool is_active;  /* a thread is runnable, or waits for a disk */
};

static bool is_active(pid_t thread)
{
    struct pin_proc info;
    return pin_proc_read(thread, &info) == 0 && (info.state == 'R' || info.state == 'D');
}

static void add_thread(void *context, pid_t process, pid_t thread)
{
    (void)process;
    struct activity *activity = context;
    if (!activity->is_active) {
        activity->is_active = is_active(thread);
        activity->running += pin_proc_clocks(thread).running;
    }
}

/* For how many milliseconds the job has been quiet. */
static int64_t quiet_for(struct claim *holder, int64_t now)
{
    struct idle_watch *watch = &holder->idle_watch;
    struct activity activity = {.is_active = is_active(holder->ranks[0].pid) ||
                                             !process_is_alive(&holder->owner)};
    if (!activity.is_active)
        pin_proc_walk(holder->owner.pid, add_thread, &activity);
    if (activity.is_active) {
        watch->seen_active = now;
        return 0;
    }
    /* A long rest does not hide work that has begun since the last look. */
    int64_t span = MIN(MAX(now - MAX(watch->since, holder->since), SPAN_MS), LONG_SPAN_MS);
    int64_t percent = (activity.running - watch->running) / 10000 / span;
    if (percent >= (now - holder->since < YOUNG_MS ? YOUNG_PERCENT : PERCENT) ||
        activity.running < watch->running) {
        watch->since = now;
        watch->running = activity.running;
    }
    return now - MAX(MAX(watch->since, watch->seen_active), holder->since);
}

/* Or each of a row of like launches would wait to see the one before it turn idle. */
static bool starts_beside_idle_twin(const struct ledger *ledger, const struct claim *holder,
                                    int64_t now)
{
    if (!holder->shared || now - holder->since >= SPAN_MS)
        return false;
    const struct claim *twin;
    TAILQ_FOREACH (twin, &ledger->holdings.special, in_special) {
        if (twin->is_idle && now - twin->since >= SPAN_MS && twin->uid == holder->uid &&
            strcmp(twin->command, holder->command) == 0)
            return true;
    }
    return false;
}

bool idle_look(struct ledger *ledger, const struct claim *claim, int64_t now)
{
    bool changed = false;
    struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->parent != claim->parent || holder->reservation ||
            now - holder->idle_watch.looked < (int64_t)MAX(BETWEEN_LOOKS_MS, ledger->ngranted))
            continue;
        bool has_started = holder->ranks[0].pid > 0 || now - holder->since >= UNSTARTED_MS;
        int64_t quiet = has_started ? quiet_for(holder, now) : 0;
        bool is_idle = quiet >= SPAN_MS || starts_beside_idle_twin(ledger, holder, now);
        changed |= holder->is_idle != is_idle || holder->is_long_idle != (quiet >= LONG_SPAN_MS);
        if (is_idle)
            holdings_single_out(&ledger->holdings, holder);
        holder->is_idle = is_idle;
        holder->is_long_idle = quiet >= LONG_SPAN_MS;
        holder->idle_watch.looked = now;
    }
    return changed;
}
