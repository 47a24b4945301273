#include "launcher/sweep/autotune.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/cli/cli.h"
#include "launcher/head/head.h"
#include "launcher/util/exit.h"
#include "launcher/util/value.h"
#include "libpin/client/ask.h"
#include "libpin/sys/cgroup.h"

/* Tells the pinrun inside the claim that it is, and the cores a rank that the outer one found. */
#define INSIDE "PIN_AUTOTUNE_WIDTH"

enum { MARGIN_PERCENT = 3 }; /* a smaller gain is not worth a flag */

/* Of two that come to the same CPUs, the earlier is tried. */
static const char *const placements[] = {"", "--map-by core", "--map-by numa", "--map-by l3cache",
                                         "--map-by core --bind-to hwthread"};

struct trial {
    char *flags;
    struct pin_group group;
    hwloc_bitmap_t cpus;
    int64_t *times; /* by round, and in the end sorted */
};

/* Returns the CPUs that the job would get, or NULL. */
static hwloc_bitmap_t foresee(const struct job *job, struct pin_error *err)
{
    struct pin_request request = {
        .groups = &job->segments->group, .ngroups = 1, .crowding = job->crowding};
    struct pin_ask ask;
    pin_ask_init(&ask);
    ask.request = &request;
    hwloc_bitmap_t cpus = NULL;
    if (pin_ask_preview(&ask, err) == 0 && ask.granted)
        cpus = must(hwloc_bitmap_alloc());
    for (size_t i = 0; cpus && i < ask.placement.nranks; i++)
        hwloc_bitmap_or(cpus, cpus, ask.placement.domains[i].cpus);
    pin_ask_release(&ask);
    return cpus;
}

/* Through the parser, so that the flags that are printed mean what was timed. */
static struct trial make_trial(const char *placement, const struct pin_group *given, size_t width)
{
    bool counts_threads = width > 1 && strstr(placement, "hwthread");
    struct trial trial = {.flags = counts_threads
                                       ? xformat("%s --cpus-per-rank %zu", placement, width)
                                       : xstrdup(placement)};
    char *line = xformat("pinrun -hosts localhost %s true", trial.flags);
    struct strings words = split_words(line);
    struct job parsed;
    struct pin_error err;
    if (cli_parse(&parsed, (int)words.count, words.items, (char *[]){NULL}, &err) < 0)
        die(err.text);
    trial.group = parsed.segments->group;
    trial.group.nranks = MAX(given->nranks, 1);
    trial.group.gpus = given->gpus;
    trial.group.width = width;
    trial.group.width_is_guess = given->width_is_guess;
    job_clear(&parsed);
    strings_clear(&words);
    free(line);
    return trial;
}

static void trial_clear(struct trial *trial)
{
    free(trial->flags);
    hwloc_bitmap_free(trial->cpus);
    free(trial->times);
}

static size_t find_distinct(struct job *job, size_t width, struct trial trials[],
                            struct pin_error *err)
{
    const struct pin_group given = job->segments->group;
    size_t count = 0;
    for (size_t i = 0; i < PIN_COUNT(placements) && (i == 0 || count > 0); i++) {
        struct trial trial = make_trial(placements[i], &given, width);
        job->segments->group = trial.group;
        bool is_new = (trial.cpus = foresee(job, err)) != NULL;
        for (size_t n = 0; is_new && n < count; n++)
            is_new = !hwloc_bitmap_isequal(trial.cpus, trials[n].cpus);
        trial.times = xcalloc(job->autotune_rounds, sizeof *trial.times);
        if (is_new)
            trials[count++] = trial;
        else
            trial_clear(&trial);
    }
    return count;
}

static const char *flags_of(const struct trial *trial)
{
    return *trial->flags ? trial->flags : "(the default)";
}

/* Returns the exit status. */
static int time_trial(struct job *job, struct trial *trial, size_t round)
{
    int64_t began = pin_now();
    int status;
    pid_t child = fork();
    if (child == 0) {
        job->segments->group = trial->group;
        int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
        _exit(dup2(null, STDOUT_FILENO) < 0 ? EXIT_LAUNCHER : mode_launch_run(job));
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        die("cannot run a trial");
    trial->times[round] = pin_now() - began;
    if (status != 0)
        fprintf(stderr,
                "pinrun: a trial on CPUs %s failed, so nothing is compared; its flags: %s\n",
                pin_set_text(trial->cpus).text, flags_of(trial));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL + WTERMSIG(status);
}

static int ascending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Disturbances only ever add time, so the slowest quarter of the runs is not held against one. */
static bool beats(const struct trial *one, const struct trial *other, size_t rounds)
{
    return one->times[rounds - 1 - rounds / 4] * (100 + MARGIN_PERCENT) < other->times[0] * 100;
}

static void print_result(struct trial trials[], size_t count, size_t rounds)
{
    const struct trial *best = trials;
    size_t middle = rounds / 2, beaten = 0;
    printf("%9s %9s %9s  %-20s %s\n", "MEDIAN", "FASTEST", "SLOWEST", "CPUS", "FLAGS");
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        qsort(trial->times, rounds, sizeof *trial->times, ascending);
        printf("%7.3f s %7.3f s %7.3f s  %-20s %s\n", (double)trial->times[middle] / 1000,
               (double)trial->times[0] / 1000, (double)trial->times[rounds - 1] / 1000,
               pin_set_text(trial->cpus).text, flags_of(trial));
        best = trial->times[middle] < best->times[middle] ? trial : best;
    }
    if (!beats(best, trials, rounds))
        best = trials;
    for (size_t i = 0; i < count; i++)
        beaten += beats(best, &trials[i], rounds);
    if (beaten == 0)
        puts("A tie: the differences are within the noise, so keep the default.");
    else
        printf("%s: %s\n", beaten == count - 1 ? "Fastest" : "Fastest, in a tie with another",
               flags_of(best));
}

static int compare(struct job *job, struct trial trials[], size_t count)
{
    if (count == 1) {
        printf("There is only one placement on the free cores here, on CPUs %s, so nothing was "
               "timed.\n",
               pin_set_text(trials->cpus).text);
        return EXIT_SUCCESS;
    }
    /* The first run only warms the caches. Each round starts with another placement. */
    int status = time_trial(job, trials, 0);
    for (size_t run = 0; status == 0 && run < job->autotune_rounds * count; run++)
        status = time_trial(job, &trials[(run + run / count) % count], run / count);
    if (status == 0)
        print_result(trials, count, job->autotune_rounds);
    return status;
}

static int run_trials(struct job *job, size_t width)
{
    struct trial trials[PIN_COUNT(placements)];
    struct pin_error err = {.text = "the cores are taken"};
    env_unset(&job->segments->inherited, INSIDE);
    size_t count = find_distinct(job, width, trials, &err);
    int status = count > 0 ? compare(job, trials, count) : EXIT_LAUNCHER;
    if (count == 0)
        fprintf(stderr, "pinrun: cannot try placements: %s\n", err.text);
    for (size_t i = 0; i < count; i++)
        trial_clear(&trials[i]);
    return status;
}

static size_t count_free_cores(const struct job *job)
{
    struct pin_request request = {.groups = &(struct pin_group){.nranks = 1},
                                  .ngroups = 1,
                                  .excluded = job->excluded,
                                  .allowed = must(hwloc_bitmap_alloc())};
    struct pin_ask ask;
    struct pin_error err;
    if (job->ignore_inherited_mask)
        pin_affinity_widen();
    pin_affinity_get(0, request.allowed);
    pin_ask_init(&ask);
    ask.request = &request;
    json_object *survey = pin_ask_survey(&ask, &err); /* the launch will report a failure */
    size_t count = (size_t)pin_get_int(survey, "free_cores", PIN_MAX_CPUS, NULL);
    json_object_put(survey);
    hwloc_bitmap_free(request.allowed);
    return MIN(count, pin_cpus_within_quota() ?: count);
}

static bool is_of_rank(const struct frame *failure)
{
    return failure->arg == FAILURE_OF_RANK;
}

/* An ordinary job of one rank, as wide as the free cores, that is this same command line. */
static int claim_and_enter(const struct job *job, char **argv)
{
    const struct pin_group *group = &job->segments->group;
    size_t width = MAX(group->width, 1);
    struct segment segment = {
        .group = {.nranks = 1,
                  .width = MAX(count_free_cores(job), MAX(group->nranks, 1) * width),
                  .width_is_guess = true}};
    char *self = xown_program();
    for (char **word = argv; *word; word++)
        strings_add(&segment.argv, word == argv ? self : *word);
    segment.inherited = env_copy_own();
    env_set(&segment.settings, INSIDE, "%zu", width);
    struct job outer = *job;
    outer.segments = &segment;
    outer.no_wireup = true;
    outer.output = (struct output_rules){0};
    outer.mem_limit = 0;
    outer.mem_per_rank = 0; /* each trial claims its own */
    outer.report_bindings = false;
    int status = mode_launch_run_pinrun(&outer, is_of_rank);
    strings_clear(&segment.argv);
    strings_clear(&segment.inherited);
    strings_clear(&segment.settings);
    free(self);
    return status;
}

bool autotune_is_inside(const struct job *job)
{
    return job->autotune_rounds && getenv(INSIDE);
}

int autotune_run(struct job *job, char **argv)
{
    size_t width;
    job->stdin_rank = STDIN_NONE;
    if (read_count(getenv(INSIDE) ?: "", PIN_MAX_CPUS, &width, NULL) < 0)
        return claim_and_enter(job, argv);
    job->ignore_inherited_mask = false;
    return run_trials(job, width);
}
