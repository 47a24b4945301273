/* pinctl repin: move processes that are pinned to the same cores onto free ones. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/repin/round.h"
#include "pinctl/sample/observe.h"
#include "pinctl/sample/sources.h"

enum {
    FIRST_PAUSE_MS = 750,
    LEAST_PAUSE_MS = 2000,
    LONGEST_PAUSE_MS = 60000,
    /* Each pause is so many times the CPU time of the round before. The daemon, when it is asked,
     * scans as much again. */
    PAUSE_FACTOR = 300,
};

static int name_process(struct repin_options *options, const char *word)
{
    pid_t pid = (pid_t)ctl_number(word, INT32_MAX);
    if (pid <= 0)
        return ctl_usage("'%s' is not a pid; %s", word,
                         *word == '-' ? "options come first" : "give numbers, set apart by blanks");
    struct pin_proc info;
    uid_t owner = pin_proc_owner(pid);
    if (pin_proc_read(pid, &info) < 0) {
        ctl_say("there is no process %d", pid);
        return CTL_EXIT_REFUSED;
    }
    if (geteuid() != 0 && owner != geteuid()) {
        ctl_say("process %d belongs to %s; only root can move it", pid, pin_user_name(owner).text);
        return CTL_EXIT_REFUSED;
    }
    options->named[options->nnamed++] = (struct named_process){pid, info.started};
    return 0;
}

static int read_options(struct repin_options *options, char **args)
{
    struct ctl_option flags[] = {{.name = "--dry-run"}, {.name = "--watch"}};
    char **pids;
    int status = ctl_parse(args, flags, PIN_COUNT(flags), &pids);
    if (status)
        return status;
    options->dry_run = flags[0].value;
    options->watch = flags[1].value;
    size_t count = 0;
    while (pids[count])
        count++;
    struct pin_error err;
    if (!(options->named = pin_calloc(count + 1, sizeof *options->named, &err)))
        return ctl_refuse(&err);
    for (size_t i = 0; status == 0 && i < count; i++)
        status = name_process(options, pids[i]);
    return status;
}

/* Returns as repin_round() does. */
static int run_round(struct observer *observer, const struct repin_options *options,
                     struct pin_error *err)
{
    if (observer_look(observer, err) < 0)
        return -1;
    if (options->watch && !processes_may_be_stacked(&observer->scan))
        return 0;
    struct sample sample;
    int result = observe_placement(observer, &sample, err);
    if (result == 0 && sample.pretend)
        result = pin_fail(err, PIN_INVALID,
                          "the daemon's machine is a pretend one, where nothing is bound");
    if (result == 0)
        result = repin_round(&sample, options, err);
    sample_clear(&sample);
    return result;
}

static sigset_t ending_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

/* False if a signal asks for the end. */
static bool pause_for(int64_t ms)
{
    sigset_t signals = ending_signals();
    return sigtimedwait(&signals, NULL, &(struct timespec){ms / 1000, ms % 1000 * 1000000}) < 0;
}

static bool all_named_are_gone(const struct repin_options *options)
{
    struct pin_proc info;
    for (size_t i = 0; i < options->nnamed; i++) {
        if (pin_proc_read(options->named[i].pid, &info) == 0 && info.state != 'Z' &&
            info.started == options->named[i].started)
            return false;
    }
    return options->nnamed > 0;
}

/* An error, such as a missing daemon, is printed once, and the watch goes on. */
static void watch(struct observer *observer, const struct repin_options *options)
{
    struct pin_error last = {0};
    for (int64_t pause = FIRST_PAUSE_MS;
         pause_for(pause) && !all_named_are_gone(options) && !ferror(stdout);) {
        clock_t start = clock();
        struct pin_error err = {0};
        if (run_round(observer, options, &err) >= 0)
            err = (struct pin_error){0};
        else if (strcmp(err.text, last.text) != 0)
            ctl_refuse(&err);
        last = err;
        pause = (int64_t)(clock() - start) * PAUSE_FACTOR * 1000 / CLOCKS_PER_SEC;
        pause = MIN(MAX(pause, LEAST_PAUSE_MS), LONGEST_PAUSE_MS);
    }
}

static int repin(const struct repin_options *options)
{
    /* Held back, so that no process is left with only some of its threads moved. */
    sigset_t signals = ending_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);

    struct pin_error err = {0};
    struct observer observer;
    int result = observer_init(&observer, &err);
    if (result == 0 && options->watch)
        watch(&observer, options);
    else if (result == 0)
        result = pause_for(FIRST_PAUSE_MS)
                     ? run_round(&observer, options, &err)
                     : pin_fail(&err, PIN_INVALID, "interrupted; nothing moved");
    observer_clear(&observer);
    return result < 0 ? ctl_refuse(&err) : result > 0 ? CTL_EXIT_REFUSED : 0;
}

int ctl_repin(char **args)
{
    struct repin_options options = {.warn = ctl_say};
    int status = read_options(&options, args);
    if (status == 0)
        status = repin(&options);
    free(options.named);
    return status;
}
