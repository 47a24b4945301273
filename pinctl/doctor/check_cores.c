/* Checks of binding: threads pinned to the same cores, and ranks that left their claim. */
#include "pinctl/doctor/checks.h"
#include "pinctl/sample/stacks.h"

/* The stacks, and the CPUs that one check has gathered from them. */
struct overlap {
    const struct sample *sample;
    struct stacks stacks;
    hwloc_bitmap_t stacked, free_cpus;
    hwloc_bitmap_t room; /* scratch */
    bool failed;
};

static struct overlap overlap_begin(const struct sample *sample)
{
    struct overlap overlap = {.sample = sample,
                              .stacked = hwloc_bitmap_alloc(),
                              .free_cpus = hwloc_bitmap_alloc(),
                              .room = hwloc_bitmap_alloc()};
    overlap.failed = !overlap.stacked || !overlap.free_cpus || !overlap.room ||
                     stacks_find(&overlap.stacks, sample, NULL) < 0;
    return overlap;
}

static void overlap_end(struct overlap *overlap, json_object **findings)
{
    if (overlap->failed)
        check_out_of_memory(findings);
    stacks_clear(&overlap->stacks);
    hwloc_bitmap_free(overlap->stacked);
    hwloc_bitmap_free(overlap->free_cpus);
    hwloc_bitmap_free(overlap->room);
}

/* Gathers the process's stack if it has somewhere to go. Pin's own jobs were warned at launch. */
static hwloc_const_bitmap_t gather(struct overlap *overlap, const struct process *process,
                                   bool alone)
{
    if (overlap->failed || process->by_pin || process->intrudes_on)
        return NULL;
    hwloc_const_bitmap_t stack = stacks_holding(&overlap->stacks, overlap->sample, process, alone);
    if (!stack)
        return NULL;
    overlap->failed = stack_room(stack, overlap->sample, process, overlap->room) < 0;
    if (overlap->failed || hwloc_bitmap_iszero(overlap->room))
        return NULL;
    overlap->failed = pin_set_add(overlap->stacked, stack) < 0 ||
                      pin_set_add(overlap->free_cpus, overlap->room) < 0;
    return stack;
}

static struct phrase while_free(const struct overlap *overlap)
{
    return phrase("while %s %s free", phrase_cpus(overlap->free_cpus).text,
                  hwloc_bitmap_weight(overlap->free_cpus) == 1 ? "is" : "are");
}

static void note_threads(struct finding *finding, const struct process *process)
{
    finding_add_evidence(finding, process, "%zu busy thread%s on %s", process->nbusy,
                         PIN_PLURAL(process->nbusy), phrase_cpus(process->busy_cpus).text);
}

/* Names all who are on the gathered CPUs, and returns how many threads they have there. */
static size_t note_stacked(struct finding *finding, const struct overlap *overlap)
{
    const struct sample *sample = overlap->sample;
    size_t nthreads = 0;
    for (size_t i = 0; !overlap->failed && i < sample->nprocesses; i++) {
        size_t count = stack_threads(overlap->stacked, &sample->processes[i]);
        if (count > 0)
            note_threads(finding, &sample->processes[i]);
        nthreads += count;
    }
    return nthreads;
}

/* Gathers the stacks, and returns the command that takes them apart. */
static struct phrase gather_shared(struct overlap *overlap)
{
    const struct sample *sample = overlap->sample;
    struct phrase pids = {""};
    bool all_ranks = true;
    const char *sudo = NULL;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        if (!gather(overlap, process, false))
            continue;
        all_ranks &= process_is_rank(process);
        if (!sudo || !*sudo)
            sudo = check_sudo(sample, process->uid);
        phrase_add(&pids, " %d", process->pid);
    }
    struct phrase command = phrase("%spinctl repin", sudo ? sudo : "");
    if (!all_ranks)
        phrase_add(&command, "%s", pids.text);
    return command;
}

void check_stacked(json_object **findings, const struct sample *sample)
{
    struct overlap overlap = overlap_begin(sample);
    struct finding finding = {.command = gather_shared(&overlap)};
    size_t nthreads = note_stacked(&finding, &overlap);
    if (nthreads > 0)
        finding_report(findings, &finding, "stacked", overlap.stacked,
                       phrase("%zu busy threads are pinned onto %s, %s", nthreads,
                              phrase_cpus(overlap.stacked).text, while_free(&overlap).text)
                           .text,
                       "They take turns, and every rank that waits for one of them is held up too. "
                       "Jobs that pinrun starts get cores of their own. To move these now:");
    overlap_end(&overlap, findings);
}

static bool has_stray(hwloc_const_bitmap_t stack, const struct sample *sample)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (sample->processes[i].intrudes_on && stack_threads(stack, &sample->processes[i]) > 0)
            return true;
    }
    return false;
}

/* Stacked ranks that have nowhere to go. */
void check_overloaded(json_object **findings, const struct sample *sample)
{
    struct overlap overlap = overlap_begin(sample);
    struct finding finding = {.command = {"pinrun --when-full wait PROGRAM"}};
    gather_shared(&overlap);
    bool can_move = overlap.failed || !hwloc_bitmap_iszero(overlap.stacked);
    for (size_t i = 0; !can_move && !overlap.failed && i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        hwloc_const_bitmap_t stack = stacks_holding(&overlap.stacks, sample, process, false);
        if (!stack || process->by_pin || !process_is_rank(process) || has_stray(stack, sample))
            continue;
        overlap.failed = pin_set_add(overlap.stacked, stack) < 0;
    }
    if (!can_move && note_stacked(&finding, &overlap) > 0)
        finding_report(
            findings, &finding, "overloaded", overlap.stacked,
            phrase("Ranks take turns on %s, and no core that they may use is free",
                   phrase_cpus(overlap.stacked).text)
                .text,
            "Moving them cannot help. Run fewer ranks, or have each job wait for cores:");
    overlap_end(&overlap, findings);
}

void check_cramped(json_object **findings, const struct sample *sample)
{
    struct overlap overlap = overlap_begin(sample);
    struct finding finding = {0};
    size_t most = 0;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        if (gather(&overlap, process, true)) {
            note_threads(&finding, process);
            most = MAX(most, process->nbusy);
        }
    }
    finding.command = phrase("pinrun --cpus-per-rank %zu PROGRAM", most);
    if (most > 0)
        finding_report(findings, &finding, "cramped", overlap.stacked,
                       phrase("A process's own threads take turns on %s, %s",
                              phrase_cpus(overlap.stacked).text, while_free(&overlap).text)
                           .text,
                       "Launchers often bind a threaded program to a single core. "
                       "Run fewer threads, or start it with a core for each:");
    overlap_end(&overlap, findings);
}

static void check_escapes_from(json_object **findings, const struct sample *sample,
                               const struct job *job)
{
    struct finding finding = {0};
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        /* A program that claims cores through libpin need not bind itself to them. */
        if (process->job != job || !process->launcher.pid ||
            hwloc_bitmap_iszero(process->escaped_to))
            continue;
        finding_add_evidence(&finding, process, "runs on %s",
                             phrase_cpus(process->escaped_to).text);
        phrase_add(&finding.command, "%s%staskset -a -p -c %s %d", finding.count > 1 ? "; " : "",
                   check_sudo(sample, process->uid), process->rank->cpus, process->pid);
    }
    finding_report(
        findings, &finding, "escaped", job->cpus,
        phrase("Job %s has left its claim of %s", job->id, phrase_cpus(job->cpus).text).text,
        "It may get in other jobs' way. Drop its own binding (taskset, numactl, a "
        "launcher's flags), or start it with --bind-to none. To put it back now:");
}

void check_escaped(json_object **findings, const struct sample *sample)
{
    for (size_t i = 0; i < sample->njobs; i++)
        check_escapes_from(findings, sample, &sample->jobs[i]);
}
