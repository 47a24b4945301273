/* The check for load from outside any job that takes CPU time from jobs. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/sys/cpuuse.h"
#include "pinctl/doctor/checks.h"

enum {
    LOST_PERCENT = 7, /* less may be one command that somebody typed */
    /* Well below the tenth that a favoured job leaves to all other work together. */
    STEADILY_LOST_PERCENT = 3,
    HIDDEN_PERCENT = 25, /* of a CPU; less may be the error of the kernel's ticks */
};

/* What the jobs lose, and to whom. */
struct loss {
    hwloc_bitmap_t cpus;
    const struct process *worst; /* the process of a job that loses most */
    int64_t percent;             /* of a CPU, by that one */
    size_t nlosers;
    bool to_hidden;
    const struct process **takers;
    size_t ntakers;
};

/* Pinned load counts too where the checks of stacks would say nothing of it. */
static bool can_take(const struct sample *sample, const struct process *taker,
                     const struct process *loser)
{
    if (!taker->load.by_cpu || processes_in_same_job(taker, loser) ||
        taker->pid == loser->launcher.pid)
        return false;
    if (taker->load.unpinned)
        return hwloc_bitmap_intersects(taker->mask, loser->mask);
    return !process_is_in_job(taker) &&
           (taker->nbusy == 0 || hwloc_bitmap_iszero(sample->free_cpus)) &&
           !hwloc_bitmap_isincluded(sample->topo->cpus, taker->mask) &&
           pin_cpuuse_sum(taker->load.by_cpu, sample->ncpus, loser->mask) > 0;
}

static int64_t hidden_load_on(const struct sample *sample, hwloc_const_bitmap_t cpus)
{
    int64_t percent = 0;
    for (unsigned cpu = 0; sample->partial && cpu < sample->ncpus; cpu++) {
        const struct cpu_sample *it = &sample->cpus[cpu];
        if (hwloc_bitmap_isset(cpus, cpu))
            percent += it->percent.user + it->percent.system - it->seen;
    }
    return percent >= HIDDEN_PERCENT ? percent : 0;
}

/* A process also waits for its own threads and for a quota, so both must be there: its waiting,
 * and the other's work on its CPUs. */
static int64_t lost_by(const struct sample *sample, const struct process *loser)
{
    if (!process_is_in_job(loser) || loser->usage.waiting == 0)
        return 0;
    int64_t taken = hidden_load_on(sample, loser->mask), steadily = 0;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *taker = &sample->processes[i];
        if (!can_take(sample, taker, loser))
            continue;
        int64_t percent = pin_cpuuse_sum(taker->load.by_cpu, sample->ncpus, loser->mask);
        taken += percent;
        steadily += taker->load.steady ? percent : 0;
    }
    int64_t lost = MIN(taken, loser->usage.waiting);
    return lost >= (steadily >= STEADILY_LOST_PERCENT ? STEADILY_LOST_PERCENT : LOST_PERCENT) ? lost
                                                                                              : 0;
}

/* Unpinned processes change places, so all count, wherever they were just now. */
static void add_takers(struct loss *loss, const struct sample *sample, const struct process *loser)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (can_take(sample, &sample->processes[i], loser))
            loss->takers[i] = &sample->processes[i];
    }
    loss->to_hidden |= hidden_load_on(sample, loser->mask) > 0;
}

static int busiest_first(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left;
    const struct process *b = *(const struct process *const *)right;
    return PIN_COMPARE(b->load.percent, a->load.percent) ?: PIN_COMPARE(a->pid, b->pid);
}

static int find_loss(struct loss *loss, const struct sample *sample)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *loser = &sample->processes[i];
        int64_t lost = lost_by(sample, loser);
        if (lost == 0)
            continue;
        if (lost > loss->percent) {
            loss->percent = lost;
            loss->worst = loser;
        }
        loss->nlosers++;
        add_takers(loss, sample, loser);
        if (pin_set_add(loss->cpus, loser->mask) < 0)
            return -1;
    }
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (loss->takers[i])
            loss->takers[loss->ntakers++] = loss->takers[i];
    }
    qsort(loss->takers, loss->ntakers, sizeof *loss->takers, busiest_first);
    return 0;
}

static struct phrase summarize(const struct loss *loss)
{
    bool all_unpinned = !loss->to_hidden;
    for (size_t i = 0; i < loss->ntakers; i++)
        all_unpinned &= loss->takers[i]->load.unpinned;
    return phrase("%s takes CPU time from jobs on %s",
                  all_unpinned ? "Unpinned load" : "Other work", phrase_cpus(loss->cpus).text);
}

static void note_all(struct finding *finding, const struct loss *loss)
{
    finding_add_evidence(finding, NULL, "%s loses %" PRId64 " %% of a CPU%s",
                         phrase_process(loss->worst).text, loss->percent,
                         loss->nlosers > 1 ? phrase(", the worst of %zu", loss->nlosers).text : "");
    if (loss->to_hidden)
        finding_add_evidence(finding, NULL,
                             "processes that are hidden from here use its CPUs; root can see them");
    for (size_t i = 0; i < loss->ntakers; i++) {
        const struct process *taker = loss->takers[i];
        finding_add_evidence(
            finding, taker, "uses %" PRId64 " %% of a CPU%s%s", taker->load.percent,
            taker->load.by_children ? ", with the programs that it runs" : "",
            taker->load.unpinned ? "" : phrase(", on %s", phrase_cpus(taker->mask).text).text);
    }
}

static struct phrase explain(const struct sample *sample, const struct job *job)
{
    json_object *daemon = pin_get(sample->status, "daemon");
    struct phrase text = {"Every rank that waits for a delayed one is held up too. "};
    const char *note =
        job && *job->favour_note ? job->favour_note : pin_get_text(daemon, "favour_note", NULL);
    if (job && job->favoured && !*job->favour_note)
        phrase_add(&text, "The job comes first on its cores, but other work keeps a tenth of a "
                          "host that has no core left. ");
    else if (job && *note)
        phrase_add(&text, "The job does not come first on its cores: %s. ", note);
    else
        phrase_add(&text, "Under the system daemon, pinrun's jobs come first on their cores. ");
    return text;
}

/* To the free cores, if the jobs do not run on those too. Returns false if there are none. */
static bool advise_move(struct finding *finding, const struct sample *sample,
                        const struct loss *loss, hwloc_bitmap_t room)
{
    if (hwloc_bitmap_andnot(room, sample->free_cpus, sample->reserved) < 0 ||
        pin_set_remove(room, loss->cpus) < 0 || hwloc_bitmap_iszero(room) || loss->ntakers == 0 ||
        strstr(pin_set_text(room).text, "..."))
        return false;
    for (size_t i = 0; i < loss->ntakers; i++)
        phrase_add(&finding->command, "%s%staskset -a -p -c %s %d", i ? "; " : "",
                   check_sudo(sample, loss->takers[i]->uid), pin_set_text(room).text,
                   loss->takers[i]->pid);
    return true;
}

void check_unpinned(json_object **findings, const struct sample *sample)
{
    struct loss loss = {.cpus = hwloc_bitmap_alloc(),
                        .takers = calloc(sample->nprocesses + 1, sizeof *loss.takers)};
    hwloc_bitmap_t room = hwloc_bitmap_alloc();
    if (!loss.cpus || !loss.takers || !room || find_loss(&loss, sample) < 0) {
        check_out_of_memory(findings);
    } else if (loss.worst) {
        struct finding finding = {0};
        struct phrase advice = explain(sample, loss.worst->job);
        note_all(&finding, &loss);
        if (advise_move(&finding, sample, &loss, room)) {
            phrase_add(&advice, "To move the other work to the free cores:");
        } else {
            phrase_add(&advice, "To have such work wait for cores of its own:");
            finding.command = phrase("pinctl run --cores 1 -- PROGRAM");
        }
        finding_report(findings, &finding, "unpinned", loss.cpus, summarize(&loss).text,
                       advice.text);
    }
    hwloc_bitmap_free(room);
    hwloc_bitmap_free(loss.cpus);
    free(loss.takers);
}
