#include "launcher/head/remarks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Less than these is never reported. */
enum { NOTABLE_MS = 200, NOTABLE_BYTES = 100 << 20, NOTABLE_FAULTS = 1000 };

/* The ranks of one world. Those of another run other programs, at other times. */
struct peers {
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

/* The percentage, or 0 if it is too small to report. */
static int64_t notable_percent(int64_t part, int64_t whole, int64_t least)
{
    return part >= NOTABLE_MS && percent(part, whole) >= least ? percent(part, whole) : 0;
}

static int64_t waiting(const int64_t used[], const struct peers *peers)
{
    (void)peers;
    return notable_percent(used[USED_WAITING],
                           MAX(used[USED_ELAPSED], used[USED_WAITING] + cpu_time(used)), 10);
}

static void print_taker(FILE *text, json_object *taker)
{
    size_t npids = pin_get_length(taker, "pids", NULL);
    fprintf(text, "%s (user %s, pid%s", pin_get_text(taker, "command", NULL),
            pin_get_text(taker, "user", NULL), PIN_PLURAL(npids));
    for (size_t i = 0; i < npids; i++)
        fprintf(text, "%s %d", i ? "," : "", json_object_get_int(pin_get_item(taker, "pids", i)));
    fprintf(text, "%s) for %.1f s", pin_get_bool(taker, "more_pids", NULL) ? " and more" : "",
            seconds(pin_get_int(taker, "ms", INT64_MAX, NULL)));
}

/* Those who account for a tenth of the rank's waiting, or NULL. The caller frees the result. */
static char *name_takers(const struct usage *rank)
{
    char *names = NULL;
    size_t length;
    FILE *text = must(open_memstream(&names, &length));
    for (size_t i = 0; rank->taken_by && i < json_object_array_length(rank->taken_by); i++) {
        json_object *taker = json_object_array_get_idx(rank->taken_by, i);
        if (pin_get_int(taker, "ms", INT64_MAX, NULL) < rank->figures[USED_WAITING] / 10)
            break;
        fputs(i ? ", and " : "", text);
        print_taker(text, taker);
    }
    must(fclose(text) == 0 ? names : NULL);
    char *result = xstrdup_unless_empty(pin_make_printable(names));
    free(names);
    return result;
}

static char *explain_waiting(const struct usage *rank, const struct peers *peers)
{
    const int64_t *used = rank->figures;
    int64_t sharing = -1, ncpus = used[USED_NCPUS];
    for (const struct usage *it = peers->ranks; it < peers->ranks + peers->nranks; it++)
        sharing += strcmp(it->cpus, rank->cpus) == 0 && strcmp(it->host, rank->host) == 0;
    char *cause, *takers = name_takers(rank);
    if (ncpus == 0)
        cause = xstrdup("it was not pinned, and the host had more work than CPUs");
    else if (sharing >= ncpus)
        cause = xformat("it shared CPU%s %s with %" PRId64 " other rank%s; run fewer ranks",
                        PIN_PLURAL(ncpus), rank->cpus, sharing, PIN_PLURAL(sharing));
    else if (used[USED_THREADS] > ncpus)
        cause =
            xformat("it kept %" PRId64 " threads busy on %" PRId64 " CPU%s; use --cpus-per-rank "
                    "%" PRId64 ", or fewer threads",
                    used[USED_THREADS], ncpus, PIN_PLURAL(ncpus), used[USED_THREADS]);
    else if (takers)
        cause = xformat("other work took CPU%s %s, and would not if 'pinctl run' started it",
                        PIN_PLURAL(ncpus), rank->cpus);
    else
        cause = xformat("other work took CPU%s %s, or a quota held it back; 'pinctl doctor' says "
                        "which while it runs",
                        PIN_PLURAL(ncpus), rank->cpus);
    char *text =
        xformat("waited %" PRId64 " %% of its time for a CPU: %s%s%s", waiting(used, peers), cause,
                takers ? ". In its place ran " : "", takers ?: "");
    free(cause);
    free(takers);
    return text;
}

static int64_t interrupted(const int64_t used[], const struct peers *peers)
{
    (void)peers;
    return notable_percent(used[USED_INTERRUPTS], used[USED_ELAPSED], 10);
}

static char *explain_interrupts(const struct usage *rank, const struct peers *peers)
{
    return xformat("lost %" PRId64 " %% of a CPU to interrupts; leave its core out with "
                   "--exclude-cpus %s, or have 'pinctl doctor' name the device",
                   interrupted(rank->figures, peers), rank->cpus);
}

/* Loading a program from a cold disk faults too, but not all the time. */
static int64_t paging(const int64_t used[], const struct peers *peers)
{
    (void)peers;
    bool steady = used[USED_FAULTS] >= MAX(NOTABLE_FAULTS, used[USED_ELAPSED] / 10);
    return steady ? used[USED_FAULTS] : 0;
}

static char *explain_paging(const struct usage *rank, const struct peers *peers)
{
    return xformat("waited for the disk at %" PRId64 " page faults; if it maps no large file, the "
                   "host is short of memory, so run fewer ranks there",
                   paging(rank->figures, peers));
}

static int64_t in_kernel(const int64_t used[], const struct peers *peers)
{
    bool busy = 2 * (cpu_time(used) + used[USED_WAITING]) >= used[USED_ELAPSED];
    return busy && !paging(used, peers) ? notable_percent(used[USED_SYSTEM], cpu_time(used), 50)
                                        : 0;
}

static char *explain_kernel(const struct usage *rank, const struct peers *peers)
{
    return xformat(
        "spent %" PRId64 " %% of its CPU time in the kernel, without paging; that is "
        "input and output, taking new memory, or MPI polling while it waits for another rank",
        in_kernel(rank->figures, peers));
}

static int64_t lateness(const int64_t used[], const struct peers *peers)
{
    int64_t usual = peers->median[USED_ELAPSED], late = used[USED_ELAPSED] - usual;
    return notable_percent(late, usual, 25) ? late : 0;
}

static char *explain_lateness(const struct usage *rank, const struct peers *peers)
{
    const int64_t *used = rank->figures;
    int64_t late = lateness(used, peers);
    const char *cause = "it slept, or waited for input or output";
    if (2 * (used[USED_WAITING] - peers->median[USED_WAITING]) >= late)
        cause = "it waited for a CPU";
    else if (2 * (used[USED_INTERRUPTS] - peers->median[USED_INTERRUPTS]) >= late)
        cause = "interrupts took its CPU";
    else if (2 * (cpu_time(used) - cpu_time(peers->median)) >= late)
        cause = "it had more work, or a slower core";
    return xformat("ended %.1f s after the median rank: %s", seconds(late), cause);
}

static int64_t excess_memory(const int64_t used[], const struct peers *peers)
{
    int64_t usual = peers->median[USED_MEMORY], excess = used[USED_MEMORY] - usual;
    return excess >= MAX(usual, NOTABLE_BYTES) ? excess : 0;
}

static char *explain_memory(const struct usage *rank, const struct peers *peers)
{
    return xformat("held %s, and the median rank %s; messages that come faster than a rank "
                   "receives them pile up in its memory",
                   pin_size_text(rank->figures[USED_MEMORY]).text,
                   pin_size_text(peers->median[USED_MEMORY]).text);
}

/* Two CPUs may be one core's hardware threads. */
static int64_t unused_cpus(const int64_t used[], const struct peers *peers)
{
    (void)peers;
    bool serial = used[USED_THREADS] == 1 && cpu_time(used) >= NOTABLE_MS &&
                  4 * cpu_time(used) <= 5 * used[USED_ELAPSED];
    return serial && used[USED_NCPUS] > 2 ? used[USED_NCPUS] : 0;
}

static char *explain_unused(const struct usage *rank, const struct peers *peers)
{
    return xformat("held %" PRId64 " CPUs, but kept one thread busy; lower --cpus-per-rank, or see "
                   "why the program runs no threads",
                   unused_cpus(rank->figures, peers));
}

static const struct rule {
    const char *kind;
    int64_t (*severity)(const int64_t used[], const struct peers *); /* 0 if it does not apply */
    char *(*explain)(const struct usage *, const struct peers *);
} rules[] = {
    {"straggler", lateness, explain_lateness},       {"waiting", waiting, explain_waiting},
    {"interrupts", interrupted, explain_interrupts}, {"paging", paging, explain_paging},
    {"system", in_kernel, explain_kernel},           {"memory", excess_memory, explain_memory},
    {"unused", unused_cpus, explain_unused},
};

static void apply(const struct rule *rule, const struct peers worlds[], struct remarks *remarks)
{
    const struct usage *worst = NULL;
    const struct peers *its_peers = NULL;
    int64_t highest = 0;
    size_t count = 0;
    for (const struct peers *peers = worlds; peers->ranks; peers++) {
        for (const struct usage *rank = peers->ranks; rank < peers->ranks + peers->nranks; rank++) {
            int64_t severity = rule->severity(rank->figures, peers);
            count += severity > 0;
            if (severity > highest) {
                highest = severity;
                worst = rank;
                its_peers = peers;
            }
        }
    }
    if (!worst)
        return;
    char *what = rule->explain(worst, its_peers), others[48] = "";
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
    struct peers *worlds = xgrow(NULL, 0, sizeof *worlds); /* ends with an empty one */
    for (size_t first = 0, end = 0, count = 0; first < nranks; first = end) {
        while (end < nranks && ranks[end].world == ranks[first].world)
            end++;
        struct spread spread = spread_of(ranks + first, end - first);
        worlds[count] = (struct peers){.ranks = ranks + first, .nranks = end - first};
        memcpy(worlds[count].median, spread.median, sizeof spread.median);
        worlds = xgrow(worlds, ++count, sizeof *worlds);
    }
    struct remarks remarks = {.spread = spread_of(ranks, nranks)};
    for (size_t i = 0; i < PIN_COUNT(rules); i++)
        apply(&rules[i], worlds, &remarks);
    free(worlds);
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
