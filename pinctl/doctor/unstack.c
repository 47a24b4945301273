#include "pinctl/doctor/unstack.h"

#include <stdlib.h>

#include "libpin/sys/proc.h"
#include "pinctl/args.h"
#include "pinctl/doctor/finding.h"
#include "pinctl/doctor/move.h"
#include "pinctl/doctor/plan.h"
#include "pinctl/doctor/process.h"
#include "pinctl/doctor/stacks.h"

enum { MOST_PIDS_SHOWN = 16, MAX_GENERATIONS = 16 };

/* Why a stacked process stays. */
enum obstacle { NOT_NAMED, PINS_OWN, NO_RANK, NOT_YOURS, NO_ROOM, OBSTACLES };

static const char *const explanations[OBSTACLES] = {
    [PINS_OWN] = "Pin's own ranks keep the cores of their claim",
    [NO_RANK] = "no MPI launcher started them; name those that should move",
    [NOT_YOURS] = "only root can move other users' processes",
    [NO_ROOM] = "too few of the cores that they may use are free",
};

struct round {
    struct sample *sample;
    const struct unstack_order *order;
    struct stacks stacks;
    hwloc_bitmap_t to;
    size_t nmoved;
    int nfailed;
    struct pin_error failure; /* a watch's first */
};

static bool is_named(const struct unstack_order *order, pid_t pid, int64_t started)
{
    for (size_t i = 0; i < order->nnamed; i++) {
        if (order->named[i].pid == pid && order->named[i].started == started)
            return true;
    }
    return false;
}

/* The pid that a user has at hand is the launcher's, or the job script's. */
static bool is_rank_of_named(const struct unstack_order *order, const struct suspect *suspect)
{
    pid_t pid = suspect->launcher.pid;
    struct pin_proc info;
    for (int i = 0; pid > 0 && i < MAX_GENERATIONS && pin_proc_read(pid, &info) == 0; i++) {
        if (is_named(order, pid, info.started))
            return true;
        pid = info.parent;
    }
    return false;
}

/* NO_ROOM is all that can stop one that may move. */
static enum obstacle obstacle_to(const struct round *round, const struct suspect *suspect)
{
    bool named = is_named(round->order, suspect->pid, suspect->started);
    if (round->order->nnamed > 0 && !named && !is_rank_of_named(round->order, suspect))
        return NOT_NAMED;
    if (suspect->job || (suspect->by_pin && !named))
        return PINS_OWN;
    if (round->sample->caller != 0 && round->sample->caller != suspect->uid)
        return NOT_YOURS;
    return named || suspect_is_rank(suspect) ? NO_ROOM : NO_RANK;
}

static void announce(const struct round *round, const struct suspect *suspect)
{
    printf("%s %s from %s to %s", round->order->dry_run ? "would move" : "moved",
           phrase_suspect(suspect).text, phrase_cpus(suspect->busy_cpus).text,
           phrase_cpus(round->to).text);
    int home = suspect_home(round->sample, suspect);
    if (home >= 0 && !sample_is_near(round->sample, round->to, home))
        printf("; its memory stays in NUMA node %d", home);
    putchar('\n');
}

/* A watch would say the same in every round, so there it is left to the caller. */
static void complain(struct round *round, const char *text)
{
    if (!round->order->watch)
        ctl_say("%s", text);
    else if (!round->failure.code)
        pin_fail(&round->failure, PIN_INVALID, "%s", text);
}

/* Tries other cores for as long as launches get there first. */
static int relocate(struct round *round, struct suspect *suspect, hwloc_const_bitmap_t stack,
                    struct pin_error *err)
{
    struct sample *sample = round->sample;
    enum move_result result = MOVE_TAKEN;
    while (result == MOVE_TAKEN) {
        if (plan_choose(sample, suspect, stack, round->to, err) < 0)
            return -1;
        if (hwloc_bitmap_iszero(round->to))
            return 0;
        result = round->order->dry_run ? MOVE_DONE : move_process(sample, suspect, round->to, err);
        if (result == MOVE_TAKEN && sample_occupy(sample, round->to) < 0)
            return pin_fail_memory(err);
    }
    if (result == MOVE_DONE) {
        announce(round, suspect);
        round->nmoved++;
        return plan_apply(sample, suspect, round->to) < 0 ? pin_fail_memory(err) : 0;
    }
    if (result == MOVE_STALE) {
        suspect_drop_busy(suspect);
        return 0;
    }
    suspect->refused = true;
    round->nfailed++;
    complain(round, phrase("cannot move %s: %s", phrase_suspect(suspect).text, err->text).text);
    return 0;
}

static int consider(struct round *round, struct suspect *suspect, struct pin_error *err)
{
    hwloc_const_bitmap_t stack = stacks_holding(&round->stacks, round->sample, suspect, false);
    if (!stack || obstacle_to(round, suspect) != NO_ROOM ||
        hwloc_bitmap_iszero(round->sample->vacant))
        return 0;
    if (process_locate_memory(round->sample, suspect) < 0)
        return pin_fail_memory(err);
    return relocate(round, suspect, stack, err);
}

/* The latecomer moves: it has taken less memory where it is, and the others were there first. */
static int youngest_first(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    return a->started != b->started ? (a->started < b->started ? 1 : -1) : b->pid - a->pid;
}

/* Returns how many there are. */
static int tell_who_stays(struct round *round, enum obstacle obstacle)
{
    struct phrase pids = {""};
    int count = 0;
    for (size_t i = 0; i < round->sample->nsuspects; i++) {
        const struct suspect *suspect = &round->sample->suspects[i];
        if (suspect->refused || !stacks_holding(&round->stacks, round->sample, suspect, false) ||
            obstacle_to(round, suspect) != obstacle)
            continue;
        if (++count <= MOST_PIDS_SHOWN)
            phrase_add(&pids, " %d", suspect->pid);
    }
    if (count > 0 && (!round->order->watch || obstacle == NO_ROOM))
        complain(round, phrase("left pid%s%s%s stacked: %s", PIN_PLURAL(count), pids.text,
                               count > MOST_PIDS_SHOWN ? " and more" : "", explanations[obstacle])
                            .text);
    return count;
}

static int conclude(struct round *round)
{
    if (round->nmoved == 0 && !round->order->watch)
        puts(round->order->dry_run ? "nothing would move" : "nothing moved");
    fflush(stdout);
    tell_who_stays(round, NO_RANK);
    tell_who_stays(round, NOT_YOURS);
    int own = round->order->nnamed > 0 ? tell_who_stays(round, PINS_OWN) : 0;
    return own + tell_who_stays(round, NO_ROOM) + round->nfailed;
}

int unstack(struct sample *sample, const struct unstack_order *order, struct pin_error *err)
{
    if (sample->nsuspects > 0)
        qsort(sample->suspects, sample->nsuspects, sizeof *sample->suspects, youngest_first);
    struct round round = {.sample = sample, .order = order, .to = hwloc_bitmap_alloc()};
    int result = round.to ? stacks_find(&round.stacks, sample, err) : pin_fail_memory(err);
    for (size_t i = 0; result == 0 && i < sample->nsuspects; i++)
        result = consider(&round, &sample->suspects[i], err);
    if (result == 0)
        result = conclude(&round);
    if (result > 0 && round.failure.code)
        result = pin_fail(err, round.failure.code, "%s", round.failure.text);
    stacks_clear(&round.stacks);
    hwloc_bitmap_free(round.to);
    return result;
}
