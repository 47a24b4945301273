#include "daemon/idle.h"

#include <string.h>

#include "daemon/nesting.h"
#include "libpin/sys/proc.h"

/* MPI_Init sleeps for up to 200 ms at a time, so a young job has to be quieter, and for longer. */
enum { YOUNG_MS = 2000, YOUNG_SPAN_MS = 250, YOUNG_PERCENT = 2, SPAN_MS = 50, PERCENT = 10 };

/* A job on several hosts may hold these cores while it gets the others. */
enum { UNSTARTED_MS = 10000 };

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

static bool is_quiet(struct claim *holder, int64_t now)
{
    struct idle_watch *watch = &holder->idle_watch;
    struct activity activity = {0};
    if (is_active(holder->ranks[0].pid) || !process_is_alive(&holder->owner))
        return false;
    pin_proc_walk(holder->owner.pid, add_thread, &activity);
    if (activity.is_active)
        return false;
    bool is_young = now - holder->since < YOUNG_MS;
    int64_t least = is_young ? YOUNG_SPAN_MS : SPAN_MS,
            span = now - MAX(watch->since, holder->since);
    int64_t percent = (activity.running - watch->running) / 10000 / MAX(span, least);
    bool was_quiet = percent < (is_young ? YOUNG_PERCENT : PERCENT);
    if (!was_quiet || activity.running < watch->running) {
        watch->since = now;
        watch->running = activity.running;
    }
    return was_quiet && span >= least;
}

/* Or each of a row of like launches would wait to see the one before it turn idle. */
static bool starts_beside_idle_twin(const struct ledger *ledger, const struct claim *holder,
                                    int64_t now)
{
    if (!holder->shared || now - holder->since >= YOUNG_SPAN_MS)
        return false;
    const struct claim *twin;
    TAILQ_FOREACH (twin, &ledger->granted, link) {
        if (twin->is_idle && now - twin->since >= YOUNG_SPAN_MS && twin->uid == holder->uid &&
            strcmp(twin->command, holder->command) == 0)
            return true;
    }
    return false;
}

static bool is_idle(const struct ledger *ledger, struct claim *holder, int64_t now)
{
    if (starts_beside_idle_twin(ledger, holder, now))
        return true;
    return (holder->ranks[0].pid > 0 || now - holder->since >= UNSTARTED_MS) &&
           is_quiet(holder, now);
}

bool idle_look(const struct ledger *ledger, const struct claim *claim, int64_t now)
{
    bool changed = false;
    struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->parent != claim->parent || holder->reservation ||
            now - holder->idle_watch.looked < BETWEEN_LOOKS_MS)
            continue;
        bool was_idle = holder->is_idle;
        holder->is_idle = is_idle(ledger, holder, now);
        holder->idle_watch.looked = now;
        changed |= holder->is_idle != was_idle;
    }
    return changed;
}
