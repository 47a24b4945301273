/* Threads on the wrong cores. */
#include "pinctl/doctor/rules.h"
#include "pinctl/doctor/stacks.h"

/* The stacks, and what one rule has gathered from them. */
struct survey {
    const struct sample *sample;
    struct stacks stacks;
    hwloc_bitmap_t crowded, vacant;
    hwloc_bitmap_t room; /* scratch */
    bool failed;
};

static struct survey survey_begin(const struct sample *sample)
{
    struct survey survey = {.sample = sample,
                            .crowded = hwloc_bitmap_alloc(),
                            .vacant = hwloc_bitmap_alloc(),
                            .room = hwloc_bitmap_alloc()};
    survey.failed = !survey.crowded || !survey.vacant || !survey.room ||
                    stacks_find(&survey.stacks, sample, NULL) < 0;
    return survey;
}

static void survey_end(struct survey *survey, json_object **findings)
{
    if (survey->failed)
        rule_out_of_memory(findings);
    stacks_clear(&survey->stacks);
    hwloc_bitmap_free(survey->crowded);
    hwloc_bitmap_free(survey->vacant);
    hwloc_bitmap_free(survey->room);
}

/* Gathers the suspect's stack if it has somewhere to go. Pin has warned of its own jobs' sharing.
 */
static hwloc_const_bitmap_t gather(struct survey *survey, const struct suspect *suspect, bool alone)
{
    if (survey->failed || suspect->by_pin)
        return NULL;
    hwloc_const_bitmap_t stack = stacks_holding(&survey->stacks, survey->sample, suspect, alone);
    if (!stack)
        return NULL;
    survey->failed = stack_room(stack, survey->sample, suspect, survey->room) < 0;
    if (survey->failed || hwloc_bitmap_iszero(survey->room))
        return NULL;
    survey->failed =
        pin_set_add(survey->crowded, stack) < 0 || pin_set_add(survey->vacant, survey->room) < 0;
    return stack;
}

static struct phrase while_vacant(const struct survey *survey)
{
    return phrase("while %s %s free", phrase_cpus(survey->vacant).text,
                  hwloc_bitmap_weight(survey->vacant) == 1 ? "is" : "are");
}

static void note_threads(struct finding *finding, const struct suspect *suspect)
{
    finding_note(finding, suspect, "%zu busy thread%s on %s", suspect->nbusy,
                 PIN_PLURAL(suspect->nbusy), phrase_cpus(suspect->busy_cpus).text);
}

/* Names all who are on the gathered CPUs, and returns how many threads they have there. */
static size_t note_crowd(struct finding *finding, const struct survey *survey)
{
    const struct sample *sample = survey->sample;
    size_t nthreads = 0;
    for (size_t i = 0; !survey->failed && i < sample->nsuspects; i++) {
        size_t count = stack_threads(survey->crowded, &sample->suspects[i]);
        if (count > 0)
            note_threads(finding, &sample->suspects[i]);
        nthreads += count;
    }
    return nthreads;
}

/* Gathers the stacks, and returns the command that takes them apart. */
static struct phrase gather_shared(struct survey *survey)
{
    const struct sample *sample = survey->sample;
    struct phrase pids = {""};
    bool all_ranks = true;
    const char *sudo = NULL;
    for (size_t i = 0; i < sample->nsuspects; i++) {
        const struct suspect *suspect = &sample->suspects[i];
        if (!gather(survey, suspect, false))
            continue;
        all_ranks &= suspect_is_rank(suspect);
        if (!sudo || !*sudo)
            sudo = rule_sudo(sample, suspect->uid);
        phrase_add(&pids, " %d", suspect->pid);
    }
    struct phrase command = phrase("%spinctl repin", sudo ? sudo : "");
    if (!all_ranks)
        phrase_add(&command, "%s", pids.text);
    return command;
}

void rule_stacked(json_object **findings, const struct sample *sample)
{
    struct survey survey = survey_begin(sample);
    struct finding finding = {.command = gather_shared(&survey)};
    size_t nthreads = note_crowd(&finding, &survey);
    if (nthreads > 0)
        finding_file(findings, &finding, "stacked", survey.crowded,
                     phrase("%zu busy threads are pinned onto %s, %s", nthreads,
                            phrase_cpus(survey.crowded).text, while_vacant(&survey).text)
                         .text,
                     "They take turns, and every rank that waits for one of them is held up too. "
                     "Jobs that pinrun starts get cores of their own. To move these now:");
    survey_end(&survey, findings);
}

/* Stacked ranks that have nowhere to go. */
void rule_overloaded(json_object **findings, const struct sample *sample)
{
    struct survey survey = survey_begin(sample);
    struct finding finding = {.command = {"pinrun --when-full wait PROGRAM"}};
    gather_shared(&survey);
    bool can_move = survey.failed || !hwloc_bitmap_iszero(survey.crowded);
    for (size_t i = 0; !can_move && !survey.failed && i < sample->nsuspects; i++) {
        const struct suspect *suspect = &sample->suspects[i];
        hwloc_const_bitmap_t stack = stacks_holding(&survey.stacks, sample, suspect, false);
        if (!stack || suspect->by_pin || !suspect_is_rank(suspect))
            continue;
        survey.failed = pin_set_add(survey.crowded, stack) < 0;
    }
    if (!can_move && note_crowd(&finding, &survey) > 0)
        finding_file(findings, &finding, "overloaded", survey.crowded,
                     phrase("Ranks take turns on %s, and no core that they may use is free",
                            phrase_cpus(survey.crowded).text)
                         .text,
                     "Moving them cannot help. Run fewer ranks, or have each job wait for cores:");
    survey_end(&survey, findings);
}

void rule_cramped(json_object **findings, const struct sample *sample)
{
    struct survey survey = survey_begin(sample);
    struct finding finding = {0};
    size_t most = 0;
    for (size_t i = 0; i < sample->nsuspects; i++) {
        const struct suspect *suspect = &sample->suspects[i];
        if (gather(&survey, suspect, true)) {
            note_threads(&finding, suspect);
            most = MAX(most, suspect->nbusy);
        }
    }
    finding.command = phrase("pinrun --cpus-per-rank %zu PROGRAM", most);
    if (most > 0)
        finding_file(findings, &finding, "cramped", survey.crowded,
                     phrase("A process's own threads take turns on %s, %s",
                            phrase_cpus(survey.crowded).text, while_vacant(&survey).text)
                         .text,
                     "Launchers often bind a threaded program to a single core. "
                     "Run fewer threads, or start it with a core for each:");
    survey_end(&survey, findings);
}

static void judge_escapes_from(json_object **findings, const struct sample *sample,
                               const struct holding *job)
{
    struct finding finding = {0};
    for (size_t i = 0; i < sample->nsuspects; i++) {
        const struct suspect *suspect = &sample->suspects[i];
        /* A program that claims cores through libpin need not bind itself to them. */
        if (suspect->job != job || !suspect->launcher.pid || hwloc_bitmap_iszero(suspect->strayed))
            continue;
        finding_note(&finding, suspect, "runs on %s", phrase_cpus(suspect->strayed).text);
        phrase_add(&finding.command, "%s%staskset -a -p -c %s %d", finding.count > 1 ? "; " : "",
                   rule_sudo(sample, suspect->uid), suspect->rank->cpus, suspect->pid);
    }
    finding_file(
        findings, &finding, "escaped", job->cpus,
        phrase("Job %s has left its claim of %s", job->id, phrase_cpus(job->cpus).text).text,
        "It may get in other jobs' way. Drop its own binding (taskset, numactl, a "
        "launcher's flags), or start it with --bind-to none. To put it back now:");
}

void rule_escaped(json_object **findings, const struct sample *sample)
{
    for (size_t i = 0; i < sample->nholdings; i++)
        judge_escapes_from(findings, sample, &sample->holdings[i]);
}
