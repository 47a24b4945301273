/* pinctl top: the status, live, with each core's load. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/client/client.h"
#include "libpin/client/gpu_status.h"
#include "libpin/sys/cputime.h"
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/display/display.h"
#include "pinctl/display/pager.h"
#include "pinctl/sample/unpinned.h"

/* Ticks of 10 ms say nothing about a span shorter than the least. */
enum { DEFAULT_INTERVAL_MS = 2000, LEAST_INTERVAL_MS = 100, MOST_INTERVAL_MS = 3600000 };
enum { GPU_WAIT_MS = 1000 }; /* no key is read meanwhile */

struct top {
    int interval;
    json_object *status;
    struct pin_error last_error;        /* of the last refresh, which left the status as it was */
    struct pin_cputime *before, *after; /* PIN_MAX_CPUS each, of which few pages are ever used */
    struct pin_cpuuse use;
    bool has_sampled;
};

static volatile sig_atomic_t ending_signal;

static void on_ending_signal(int signal)
{
    ending_signal = signal;
}

/* Without SA_RESTART, so that the wait for a key ends. */
static void catch_ending_signals(void)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    for (size_t i = 0; i < PIN_COUNT(signals); i++) {
        if (signal(signals[i], SIG_IGN) != SIG_IGN)
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_ending_signal}, NULL);
    }
}

/* Each kind is that of the hardware thread with the most of it: a rank that keeps one thread busy
 * has its core busy. */
static json_object *load_of(const struct top *top, hwloc_const_bitmap_t cpus)
{
    struct pin_cputime most = {0};
    PIN_FOREACH (cpu, cpus) {
        struct pin_cputime own = pin_cputime_percent(&top->before[cpu], &top->after[cpu]);
        most.user = MAX(most.user, own.user);
        most.system = MAX(most.system, own.system);
        most.interrupt = MAX(most.interrupt, own.interrupt);
        top->before[cpu] = top->after[cpu];
    }
    return PIN_OBJECT({"user", pin_json_int(most.user)}, {"system", pin_json_int(most.system)},
                      {"interrupt", pin_json_int(most.interrupt)});
}

static int add_load(struct top *top, struct pin_error *err)
{
    if (pin_get_bool(pin_get(top->status, "daemon"), "pretend", NULL))
        return 0;
    if (pin_cputime_read(top->after, PIN_MAX_CPUS, err) < 0 ||
        pin_cpuuse_update(&top->use, err) < 0 || unpinned_add(top->status, &top->use, err) < 0)
        return -1;
    for (size_t i = 0; i < pin_get_length(top->status, "cores", err) && !err->code; i++) {
        json_object *core = pin_get_item(top->status, "cores", i);
        hwloc_bitmap_t cpus = pin_get_set(core, "cpus", err);
        json_object *load = cpus ? load_of(top, cpus) : NULL;
        if (!top->has_sampled || json_object_object_add(core, "load", load) < 0)
            json_object_put(load);
        hwloc_bitmap_free(cpus);
    }
    top->has_sampled = true;
    return err->code ? -1 : 0;
}

static int refresh_status(struct top *top)
{
    top->last_error = (struct pin_error){0};
    json_object *status = pin_call_status(&top->last_error);
    if (!status)
        return -1;
    json_object_put(top->status);
    top->status = status;
    return add_load(top, &top->last_error)
               ?: pin_status_add_gpu_use(status, GPU_WAIT_MS, &top->last_error);
}

static int watch(struct top *top, struct pager *pager, struct pin_error *err)
{
    int64_t due = pin_now() + MIN(top->interval, 2 * LEAST_INTERVAL_MS), now;
    do {
        if (pin_now() >= due) {
            refresh_status(top);
            due = pin_now() + top->interval;
        }
        struct screen screen = pager_begin(pager);
        if (display_host(&screen, top->status, err) < 0)
            return -1;
        pager_end(pager, pin_make_printable(top->last_error.text));
        now = pin_now();
    } while (!ending_signal && pager_wait(pager, (int)MAX(due - now, 0)) && !ending_signal);
    return 0;
}

static int run(struct top *top, struct pin_error *err)
{
    if (!top->before || !top->after)
        return pin_fail_memory(err);
    if (refresh_status(top) < 0) {
        *err = top->last_error;
        return -1;
    }
    struct pager pager;
    catch_ending_signals();
    if (pager_open(&pager, err) < 0)
        return -1;
    int result = watch(top, &pager, err);
    pager_close();
    return result;
}

int ctl_top(char **args)
{
    struct ctl_option option = {.name = "--interval", .takes_value = true};
    int status = ctl_parse(args, &option, 1, NULL);
    if (status)
        return status;
    char *end = NULL;
    double interval = option.value ? 1000 * strtod(option.value, &end) : DEFAULT_INTERVAL_MS;
    if ((end && *end && strcmp(end, "s") != 0) ||
        !(interval >= LEAST_INTERVAL_MS && interval <= MOST_INTERVAL_MS))
        return ctl_usage("--interval needs seconds from 0.1 to 3600, not '%s'", option.value);

    struct pin_error err = {0};
    struct top top = {.interval = (int)interval,
                      .before = calloc(PIN_MAX_CPUS, sizeof *top.before),
                      .after = calloc(PIN_MAX_CPUS, sizeof *top.after)};
    status = run(&top, &err) < 0 ? ctl_refuse(&err) : 0;
    json_object_put(top.status);
    pin_cpuuse_clear(&top.use);
    free(top.before);
    free(top.after);
    if (ending_signal) {
        signal(ending_signal, SIG_DFL);
        raise(ending_signal);
    }
    return status;
}
