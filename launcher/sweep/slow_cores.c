#include "launcher/sweep/slow_cores.h"

#include <stdlib.h>
#include <string.h>

enum {
    NOTABLE_MS = 500, /* what a core must have cost in all */
    SLOWER_PERCENT = 20,

    /* Where no cause is seen, the times of the tasks must leave no doubt. */
    NRECENT = 64,
    SLOWER_MS = 10,
    NTAILS = 6, /* the slowest half of the recent tasks, the slowest quarter, and so on */
    LEAST_TASKS = 3,
    SHORT_PERIOD = 5,
    MOST_TRIALS = 200,   /* more would overflow, and prove no more */
    FALSE_ALARMS = 1000, /* about one in so many sweeps of unlike tasks */
};

/* The CPUs of one worker. */
struct place {
    char *cpus;
    int64_t measured, lost; /* of the tasks whose loss is known */
    size_t ncompared, in_tail[NTAILS];
    int64_t elapsed, usual; /* of the compared tasks, and of those that they were compared with */
    size_t last_slow;       /* the number of its last task in the first tail */
    size_t period;          /* the largest number that divides the distances between those */
};

struct timed_host {
    struct place *places;
    size_t nplaces;
    struct recent {
        size_t place;
        int64_t elapsed;
    } recent[NRECENT]; /* a ring of the last tasks */
    size_t ntasks;
};

static size_t find_place(struct timed_host *host, const char *cpus)
{
    for (size_t i = 0; i < host->nplaces; i++) {
        if (strcmp(host->places[i].cpus, cpus) == 0)
            return i;
    }
    host->places = xgrow(host->places, host->nplaces, sizeof *host->places);
    host->places[host->nplaces].cpus = xstrdup(cpus);
    return host->nplaces++;
}

static void note_slow_task(struct place *place, size_t number)
{
    size_t distance = MAX(number, place->last_slow) - MIN(number, place->last_slow);
    while (place->last_slow && distance) {
        size_t rest = place->period % distance;
        place->period = distance;
        distance = rest;
    }
    place->last_slow = number;
}

/* With the last tasks of the other cores, since tasks may get longer as the sweep goes on. */
static void compare(struct timed_host *host, size_t index, const struct timed_task *task)
{
    int64_t elapsed = task->elapsed, count = 0, nfaster = 0, sum = 0;
    for (size_t i = 0; i < MIN(host->ntasks, NRECENT); i++) {
        int64_t other = host->recent[i].elapsed;
        if (host->recent[i].place == index)
            continue;
        count++;
        sum += other;
        nfaster += elapsed >= other + MAX(other * SLOWER_PERCENT / 100, SLOWER_MS);
    }
    if (count == 0)
        return;
    struct place *place = &host->places[index];
    place->ncompared++;
    for (size_t tail = 0; tail < NTAILS; tail++)
        place->in_tail[tail] += (count - nfaster + 1) << (tail + 1) <= count + 1;
    if (2 * nfaster > count)
        note_slow_task(place, task->number);
    place->elapsed += elapsed;
    place->usual += sum / count;
}

void slow_cores_add(struct slow_cores *cores, const struct timed_task *task)
{
    while (cores->nhosts <= task->host)
        cores->hosts = xgrow(cores->hosts, cores->nhosts++, sizeof *cores->hosts);
    struct timed_host *host = &cores->hosts[task->host];
    size_t index = find_place(host, task->cpus);
    compare(host, index, task);
    host->recent[host->ntasks++ % NRECENT] = (struct recent){index, task->elapsed};
    struct place *place = &host->places[index];
    if (task->lost >= 0) {
        place->measured += task->elapsed;
        place->lost += task->lost;
    }
}

static struct place sum_of_others(const struct timed_host *host, const struct place *place)
{
    struct place sum = {0};
    for (const struct place *it = host->places; it < host->places + host->nplaces; it++) {
        if (it == place)
            continue;
        sum.measured += it->measured;
        sum.lost += it->lost;
        sum.ncompared += it->ncompared;
        for (size_t tail = 0; tail < NTAILS; tail++)
            sum.in_tail[tail] += it->in_tail[tail];
    }
    return sum;
}

static int lost_percent(const struct place *place)
{
    return (int)(100 * place->lost / MAX(place->measured, 1));
}

static bool loses_time(const struct place *place, const struct place *others)
{
    return place->lost >= NOTABLE_MS && others->measured >= NOTABLE_MS &&
           100 * (100 - lost_percent(others)) >
               (100 + SLOWER_PERCENT) * (100 - lost_percent(place));
}

/* Chernoff's bound on the chance of so many hits, if each trial has the chance `each`. */
static double chance_of(size_t hits, size_t trials, double each)
{
    if (trials > MOST_TRIALS) {
        hits = hits * MOST_TRIALS / trials;
        trials = MOST_TRIALS;
    }
    double rate = (double)hits / (double)trials, chance = 1;
    for (size_t i = 0; rate > each && i < trials; i++)
        chance *= i < hits ? each / rate : (1 - each) / (1 - rate);
    return chance;
}

/* If every fourth task is long, a core can fall into step with those. With a longer period that is
 * likely only if there are enough long tasks for other cores to get some too. */
static bool may_be_in_step(const struct place *place, const struct place *others)
{
    return place->period > 1 &&
           (place->period <= SHORT_PERIOD || 10 * others->in_tail[0] > others->ncompared);
}

/* Most of its tasks are among the slowest, and chance does not explain that. */
static bool takes_longer(const struct place *place, const struct place *others, size_t nplaces)
{
    if (place->ncompared < LEAST_TASKS || may_be_in_step(place, others) ||
        place->elapsed - place->usual < MAX(NOTABLE_MS, place->usual * SLOWER_PERCENT / 100))
        return false;
    for (size_t tail = 0; tail < NTAILS && 2 * place->in_tail[tail] > place->ncompared; tail++) {
        double elsewhere = (double)others->in_tail[tail] / (double)MAX(others->ncompared, 1);
        double each = MAX(elsewhere, 0.5 / (1 << tail));
        if (chance_of(place->in_tail[tail], place->ncompared, each) * (double)nplaces *
                FALSE_ALARMS <
            1)
            return true;
    }
    return false;
}

/* How many times as long as elsewhere its tasks take; 0 unless it is slow. */
static double slowness(const struct timed_host *host, const struct place *place)
{
    struct place others = sum_of_others(host, place);
    if (loses_time(place, &others))
        return (100.0 - lost_percent(&others)) / MAX(100 - lost_percent(place), 1);
    return takes_longer(place, &others, host->nplaces)
               ? (double)place->elapsed / (double)MAX(place->usual, 1)
               : 0;
}

static char *describe(const struct timed_host *host, const struct place *worst, const char *name,
                      hwloc_const_bitmap_t cpus)
{
    struct place others = sum_of_others(host, worst);
    char *how =
        loses_time(worst, &others)
            ? xformat("other work or interrupts took %d %% of their time there, and "
                      "'pinctl doctor' says which while a job runs",
                      lost_percent(worst))
            : xformat("they took %.1f times as long as on its other cores", slowness(host, worst));
    char *list = NULL;
    if (hwloc_bitmap_list_asprintf(&list, cpus) < 0)
        must(NULL);
    char *text = xformat("tasks ran slowly on CPU%s %s of %s: %s; to run none there, add "
                         "--exclude-cpus %s",
                         PIN_PLURAL(hwloc_bitmap_weight(cpus)), list, name, how, list);
    free(list);
    free(how);
    return text;
}

char *slow_cores_describe(const struct slow_cores *cores, size_t host, const char *name)
{
    const struct timed_host *timed = host < cores->nhosts ? &cores->hosts[host] : NULL;
    const struct place *worst = NULL;
    double highest = 0;
    hwloc_bitmap_t slow = must(hwloc_bitmap_alloc());
    for (size_t i = 0; timed && i < timed->nplaces; i++) {
        const struct place *place = &timed->places[i];
        double factor = slowness(timed, place);
        hwloc_bitmap_t cpus = factor > 0 ? pin_set_parse(place->cpus, NULL) : NULL;
        if (cpus && pin_set_add(slow, cpus) == 0 && factor > highest) {
            highest = factor;
            worst = place;
        }
        hwloc_bitmap_free(cpus);
    }
    char *text = worst ? describe(timed, worst, name, slow) : NULL;
    hwloc_bitmap_free(slow);
    return text;
}

void slow_cores_clear(struct slow_cores *cores)
{
    for (struct timed_host *host = cores->hosts; host && host < cores->hosts + cores->nhosts;
         host++) {
        for (size_t i = 0; i < host->nplaces; i++)
            free(host->places[i].cpus);
        free(host->places);
    }
    free(cores->hosts);
}
