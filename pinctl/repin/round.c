#include "pinctl/repin/round.h"

#include <stdlib.h>

#include "libpin/sys/proc.h"
#include "pinctl/doctor/finding.h"
#include "pinctl/repin/move.h"
#include "pinctl/repin/plan.h"
#include "pinctl/sample/sources.h"
#include "pinctl/sample/stacks.h"

enum { MOST_PIDS_SHOWN = 16, MAX_GENERATIONS = 16 };

/* Why a stacked process stays. */
enum reason { NOT_NAMED, PINS_OWN, NO_RANK, NOT_YOURS, NO_ROOM, REASONS };

static const char *const explanations[REASONS] = {
    [PINS_OWN] = "Pin's own ranks keep the cores of their claim",
    [NO_RANK] = "no MPI launcher started them; name those that should move",
    [NOT_YOURS] = "only root can move other users' processes",
    [NO_ROOM] = "too few of the cores that they may use are free",
};

struct round {
    struct sample *sample;
    const struct repin_options *options;
    struct stacks stacks;
    hwloc_bitmap_t to;
    size_t nmoved;
    int nfailed;
    struct pin_error failure; /* a watch's first */
};

static bool is_named(const struct repin_options *options, pid_t pid, int64_t started)
{
    for (size_t i = 0; i < options->nnamed; i++) {
        if (options->named[i].pid == pid && options->named[i].started == started)
            return true;
    }
    return false;
}

/* The pid that a user has at hand is the launcher's, or the job script's. */
static bool is_rank_of_named(const struct repin_options *options, const struct process *process)
{
    pid_t pid = process->launcher.pid;
    struct pin_proc info;
    for (int i = 0; pid > 0 && i < MAX_GENERATIONS && pin_proc_read(pid, &info) == 0; i++) {
        if (is_named(options, pid, info.started))
            return true;
        pid = info.parent;
    }
    return false;
}

/* NO_ROOM is all that can stop one that may move. */
static enum reason reason_to_stay(const struct round *round, const struct process *process)
{
    bool named = is_named(round->options, process->pid, process->started);
    bool wanted = named || round->options->nnamed == 0 || is_rank_of_named(round->options, process);
    if (!wanted)
        return NOT_NAMED;
    if (process->job || (process->by_pin && !named))
        return PINS_OWN;
    uid_t caller = round->sample->caller;
    if (caller != 0 && caller != process->uid)
        return NOT_YOURS;
    return named || process_is_rank(process) || process->intrudes_on ? NO_ROOM : NO_RANK;
}

static void announce(const struct round *round, const struct process *process)
{
    printf("%s %s from %s to %s", round->options->dry_run ? "would move" : "moved",
           phrase_process(process).text, phrase_cpus(process->busy_cpus).text,
           phrase_cpus(round->to).text);
    int main_numa = process_main_numa(round->sample, process);
    if (main_numa >= 0 && !sample_is_near(round->sample, round->to, main_numa))
        printf("; its memory stays in NUMA node %d", main_numa);
    putchar('\n');
}

/* A watch would say the same in every round, so there it is left to the caller. */
static void warn(struct round *round, const char *text)
{
    if (!round->options->watch)
        round->options->warn("%s", text);
    else if (!round->failure.code)
        pin_fail(&round->failure, PIN_INVALID, "%s", text);
}

/* Tries other cores for as long as launches get there first. */
static int relocate(struct round *round, struct process *process, hwloc_const_bitmap_t stack,
                    struct pin_error *err)
{
    struct sample *sample = round->sample;
    enum move_result result = MOVE_TAKEN;
    while (result == MOVE_TAKEN) {
        if (plan_choose(sample, process, stack, round->to, err) < 0)
            return -1;
        if (hwloc_bitmap_iszero(round->to))
            return 0;
        result =
            round->options->dry_run ? MOVE_DONE : move_process(sample, process, round->to, err);
        if (result == MOVE_TAKEN && sample_occupy(sample, round->to) < 0)
            return pin_fail_memory(err);
    }
    if (result == MOVE_DONE) {
        announce(round, process);
        round->nmoved++;
        process->intrudes_on = NULL;
        return plan_apply(sample, process, round->to) < 0 ? pin_fail_memory(err) : 0;
    }
    if (result == MOVE_STALE) {
        process_drop_busy(process);
        return 0;
    }
    process->refused = true;
    round->nfailed++;
    warn(round, phrase("cannot move %s: %s", phrase_process(process).text, err->text).text);
    return 0;
}

static int consider(struct round *round, struct process *process, struct pin_error *err)
{
    hwloc_const_bitmap_t stack = stacks_holding(&round->stacks, round->sample, process, false);
    if (!stack || process->refused || reason_to_stay(round, process) != NO_ROOM ||
        hwloc_bitmap_iszero(round->sample->free_cpus))
        return 0;
    if (procfs_locate_memory(round->sample, process) < 0)
        return pin_fail_memory(err);
    return relocate(round, process, stack, err);
}

/* Whether or not the job that it intrudes on is busy just now. */
static int return_stray(struct round *round, struct process *process, struct pin_error *err)
{
    if (!process->intrudes_on || reason_to_stay(round, process) != NO_ROOM)
        return 0;
    return relocate(round, process, process->intrudes_on->cpus, err);
}

/* The youngest moves: it has taken the least memory where it is. */
static int youngest_first(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    return PIN_COMPARE(b->started, a->started) ?: PIN_COMPARE(b->pid, a->pid);
}

/* Returns how many there are. */
static int tell_who_stays(struct round *round, enum reason reason)
{
    struct phrase pids = {""};
    int count = 0;
    for (size_t i = 0; i < round->sample->nprocesses; i++) {
        const struct process *process = &round->sample->processes[i];
        if (process->refused || !stacks_holding(&round->stacks, round->sample, process, false) ||
            reason_to_stay(round, process) != reason)
            continue;
        if (++count <= MOST_PIDS_SHOWN)
            phrase_add(&pids, " %d", process->pid);
    }
    if (count > 0 && (!round->options->watch || reason == NO_ROOM))
        warn(round, phrase("left pid%s%s%s stacked: %s", PIN_PLURAL(count), pids.text,
                           count > MOST_PIDS_SHOWN ? " and more" : "", explanations[reason])
                        .text);
    return count;
}

static int conclude(struct round *round)
{
    if (round->nmoved == 0 && !round->options->watch)
        puts(round->options->dry_run ? "nothing would move" : "nothing moved");
    fflush(stdout);
    tell_who_stays(round, NO_RANK);
    tell_who_stays(round, NOT_YOURS);
    int own = round->options->nnamed > 0 ? tell_who_stays(round, PINS_OWN) : 0;
    return own + tell_who_stays(round, NO_ROOM) + round->nfailed;
}

int repin_round(struct sample *sample, const struct repin_options *options, struct pin_error *err)
{
    if (sample->nprocesses > 0)
        qsort(sample->processes, sample->nprocesses, sizeof *sample->processes, youngest_first);
    struct round round = {.sample = sample, .options = options, .to = hwloc_bitmap_alloc()};
    int result = round.to ? stacks_find(&round.stacks, sample, err) : pin_fail_memory(err);
    for (size_t i = 0; result == 0 && i < sample->nprocesses; i++)
        result = return_stray(&round, &sample->processes[i], err);
    for (size_t i = 0; result == 0 && i < sample->nprocesses; i++)
        result = consider(&round, &sample->processes[i], err);
    if (result == 0)
        result = conclude(&round);
    if (result > 0 && round.failure.code)
        result = pin_fail(err, round.failure.code, "%s", round.failure.text);
    stacks_clear(&round.stacks);
    hwloc_bitmap_free(round.to);
    return result;
}
