#include "launcher/head/remarks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Less than these is never worth a word. */
enum { NOTABLE_MS = 200, NOTABLE_BYTES = 100 << 20, NOTABLE_FAULTS = 1000 };

/* The ranks of one world. Those of another run other programs, at other times. */
struct crowd {
    const struct usage *ranks;
    size_t nranks;
    int64_t median[USED_FIGURES];
};

static int64_t cpu_time(const int64_t figures[])
{
    return figures[USED_USER] + figures[USED_SYSTEM];
}

static int64_t percent(int64_t part, int64_t whole)
{
    return MIN(100 * part / MAX(whole, 1), 100);
}

static double seconds(int64_t milliseconds)
{
    return (double)milliseconds / 1000;
}

/* The percentage, if it is worth a word. */
static int64_t notable_share(int64_t part, int64_t whole, int64_t least)
{
    return part >= NOTABLE_MS && percent(part, whole) >= least ? percent(part, whole) : 0;
}

static int64_t waiting(const int64_t used[], const struct crowd *crowd)
{
    (void)crowd;
    return notable_share(used[USED_WAITING],
                         MAX(used[USED_ELAPSED], used[USED_WAITING] + cpu_time(used)), 10);
}

static char *explain_waiting(const struct usage *rank, const struct crowd *crowd)
{
    const int64_t *used = rank->figures;
    int64_t mates = -1, ncpus = used[USED_NCPUS];
    for (const struct usage *it = crowd->ranks; it < crowd->ranks + crowd->nranks; it++)
        mates += strcmp(it->cpus, rank->cpus) == 0 && strcmp(it->host, rank->host) == 0;
    char *cause;
    if (ncpus == 0)
        cause = xstrdup("it was not pinned, and the host had more work than CPUs");
    else if (mates >= ncpus)
        cause = xformat("it shared CPU%s %s with %" PRId64 " other rank%s; run fewer ranks",
                        PIN_PLURAL(ncpus), rank->cpus, mates, PIN_PLURAL(mates));
    else if (used[USED_THREADS] > ncpus)
        cause =
            xformat("it kept %" PRId64 " threads busy on %" PRId64 " CPU%s; use --cpus-per-rank "
                    "%" PRId64 ", or fewer threads",
                    used[USED_THREADS], ncpus, PIN_PLURAL(ncpus), used[USED_THREADS]);
    else
        cause = xformat("other work took CPU%s %s, or a quota held it back; 'pinctl doctor' says "
                        "which while it runs",
                        PIN_PLURAL(ncpus), rank->cpus);
    char *text =
        xformat("waited %" PRId64 " %% of its time for a CPU: %s", waiting(used, crowd), cause);
    free(cause);
    return text;
}

static int64_t interrupted(const int64_t used[], const struct crowd *crowd)
{
    (void)crowd;
    return notable_share(used[USED_INTERRUPTS], used[USED_ELAPSED], 10);
}

static char *explain_interrupts(const struct usage *rank, const struct crowd *crowd)
{
    return xformat("lost %" PRId64 " %% of a CPU to interrupts; leave its core out with "
                   "--exclude-cpus %s, or have 'pinctl doctor' name the device",
                   interrupted(rank->figures, crowd), rank->cpus);
}

/* Loading a program from a cold disk faults too, but not all the time. */
static int64_t paging(const int64_t used[], const struct crowd *crowd)
{
    (void)crowd;
    bool steady = used[USED_FAULTS] >= MAX(NOTABLE_FAULTS, used[USED_ELAPSED] / 10);
    return steady ? used[USED_FAULTS] : 0;
}

static char *explain_paging(const struct usage *rank, const struct crowd *crowd)
{
    return xformat("waited for the disk at %" PRId64 " page faults; if it maps no large file, the "
                   "host is short of memory, so run fewer ranks there",
                   paging(rank->figures, crowd));
}

static int64_t in_kernel(const int64_t used[], const struct crowd *crowd)
{
    bool busy = 2 * (cpu_time(used) + used[USED_WAITING]) >= used[USED_ELAPSED];
    return busy && !paging(used, crowd) ? notable_share(used[USED_SYSTEM], cpu_time(used), 50) : 0;
}

static char *explain_kernel(const struct usage *rank, const struct crowd *crowd)
{
    return xformat(
        "spent %" PRId64 " %% of its CPU time in the kernel, without paging; that is "
        "input and output, taking new memory, or MPI polling while it waits for another rank",
        in_kernel(rank->figures, crowd));
}

static int64_t lateness(const int64_t used[], const struct crowd *crowd)
{
    int64_t usual = crowd->median[USED_ELAPSED], late = used[USED_ELAPSED] - usual;
    return notable_share(late, usual, 25) ? late : 0;
}

static char *explain_lateness(const struct usage *rank, const struct crowd *crowd)
{
    const int64_t *used = rank->figures;
    int64_t late = lateness(used, crowd);
    const char *cause = "it slept, or waited for input or output";
    if (2 * (used[USED_WAITING] - crowd->median[USED_WAITING]) >= late)
        cause = "it waited for a CPU";
    else if (2 * (used[USED_INTERRUPTS] - crowd->median[USED_INTERRUPTS]) >= late)
        cause = "interrupts took its CPU";
    else if (2 * (cpu_time(used) - cpu_time(crowd->median)) >= late)
        cause = "it had more work, or a slower core";
    return xformat("ended %.1f s after the median rank: %s", seconds(late), cause);
}

static int64_t excess_memory(const int64_t used[], const struct crowd *crowd)
{
    int64_t usual = crowd->median[USED_MEMORY], excess = used[USED_MEMORY] - usual;
    return excess >= MAX(usual, NOTABLE_BYTES) ? excess : 0;
}

static char *explain_memory(const struct usage *rank, const struct crowd *crowd)
{
    return xformat("held %s, and the median rank %s; messages that come faster than a rank "
                   "receives them pile up in its memory",
                   pin_size_text(rank->figures[USED_MEMORY]).text,
                   pin_size_text(crowd->median[USED_MEMORY]).text);
}

/* Two CPUs may be one core's hardware threads. */
static int64_t unused_cpus(const int64_t used[], const struct crowd *crowd)
{
    (void)crowd;
    bool serial = used[USED_THREADS] == 1 && cpu_time(used) >= NOTABLE_MS &&
                  4 * cpu_time(used) <= 5 * used[USED_ELAPSED];
    return serial && used[USED_NCPUS] > 2 ? used[USED_NCPUS] : 0;
}

static char *explain_unused(const struct usage *rank, const struct crowd *crowd)
{
    return xformat("held %" PRId64 " CPUs, but kept one thread busy; lower --cpus-per-rank, or see "
                   "why the program runs no threads",
                   unused_cpus(rank->figures, crowd));
}

static const struct rule {
    const char *kind;
    int64_t (*weigh)(const int64_t used[], const struct crowd *); /* 0 if it does not apply */
    char *(*explain)(const struct usage *, const struct crowd *);
} rules[] = {
    {"straggler", lateness, explain_lateness},       {"waiting", waiting, explain_waiting},
    {"interrupts", interrupted, explain_interrupts}, {"paging", paging, explain_paging},
    {"system", in_kernel, explain_kernel},           {"memory", excess_memory, explain_memory},
    {"unused", unused_cpus, explain_unused},
};

static void apply(const struct rule *rule, const struct crowd crowds[], struct remarks *remarks)
{
    const struct usage *worst = NULL;
    const struct crowd *its_crowd = NULL;
    int64_t heaviest = 0;
    size_t count = 0;
    for (const struct crowd *crowd = crowds; crowd->ranks; crowd++) {
        for (const struct usage *rank = crowd->ranks; rank < crowd->ranks + crowd->nranks; rank++) {
            int64_t weight = rule->weigh(rank->figures, crowd);
            count += weight > 0;
            if (weight > heaviest) {
                heaviest = weight;
                worst = rank;
                its_crowd = crowd;
            }
        }
    }
    if (!worst)
        return;
    char *what = rule->explain(worst, its_crowd), others[48] = "";
    if (count > 1)
        snprintf(others, sizeof others, ", the worst of %zu,", count);
    remarks->items = xgrow(remarks->items, remarks->count, sizeof *remarks->items);
    remarks->items[remarks->count++] = (struct remark){
        rule->kind, worst,
        xformat("Rank %s on %s%s %s.", rank_name(worst).text, worst->host, others, what)};
    free(what);
}

static int ascending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static struct spread spread_of(const struct usage ranks[], size_t nranks)
{
    struct spread spread;
    int64_t *values = xcalloc(nranks, sizeof *values);
    for (size_t figure = 0; figure < USED_FIGURES; figure++) {
        for (size_t i = 0; i < nranks; i++)
            values[i] = ranks[i].figures[figure];
        qsort(values, nranks, sizeof *values, ascending);
        spread.least[figure] = values[0];
        spread.median[figure] = values[(nranks - 1) / 2];
        spread.most[figure] = values[nranks - 1];
    }
    free(values);
    return spread;
}

struct remarks remarks_make(const struct usage ranks[], size_t nranks)
{
    struct crowd *crowds = xgrow(NULL, 0, sizeof *crowds); /* the last has no ranks */
    for (size_t first = 0, end = 0, count = 0; first < nranks; first = end) {
        while (end < nranks && ranks[end].world == ranks[first].world)
            end++;
        struct spread spread = spread_of(ranks + first, end - first);
        crowds[count] = (struct crowd){.ranks = ranks + first, .nranks = end - first};
        memcpy(crowds[count].median, spread.median, sizeof spread.median);
        crowds = xgrow(crowds, ++count, sizeof *crowds);
    }
    struct remarks remarks = {.spread = spread_of(ranks, nranks)};
    for (size_t i = 0; i < PIN_COUNT(rules); i++)
        apply(&rules[i], crowds, &remarks);
    free(crowds);
    return remarks;
}

void remarks_clear(struct remarks *remarks)
{
    for (size_t i = 0; i < remarks->count; i++)
        free(remarks->items[i].text);
    free(remarks->items);
}

struct pin_text rank_name(const struct usage *rank)
{
    struct pin_text name;
    if (rank->world)
        snprintf(name.text, sizeof name.text, "%zu.%d", rank->world, rank->rank);
    else
        snprintf(name.text, sizeof name.text, "%d", rank->rank);
    return name;
}
