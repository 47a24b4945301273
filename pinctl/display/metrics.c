/* A node's status in Prometheus's text format. */
#include <stdio.h>
#include <string.h>

#include "pinctl/display/display.h"
#include "pinctl/display/gpus.h"
#include "pinctl/display/sections.h"

static void declare(const char *name, const char *help)
{
    printf("# HELP pin_%s %s\n# TYPE pin_%s %s\n", name, help, name,
           strstr(name, "_total") ? "counter" : "gauge");
}

static void put_single(const char *name, const char *help, double value)
{
    declare(name, help);
    printf("pin_%s %.15g\n", name, value);
}

/* `labels` holds names and values in turn, up to a NULL. The daemon has made them printable. */
static void put_labelled(const char *name, const char *const labels[], double value)
{
    printf("pin_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        printf("%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *at = labels[i + 1]; *at; at++)
            printf(strchr("\\\"", *at) ? "\\%c" : "%c", *at);
        putchar('"');
    }
    printf("} %.15g\n", value);
}

static double number_of(json_object *object, const char *key)
{
    return (double)pin_get_int(object, key, INT64_MAX, NULL);
}

static void put_cores(const struct snapshot *snapshot)
{
    declare("cores", "Cores by state.");
    for (size_t state = 0; state < CORE_UNKNOWN; state++)
        put_labelled("cores", (const char *[]){"state", core_states[state].name, NULL},
                     (double)snapshot->in_state[state]);
    size_t drained = 0, overlapped = 0;
    for (const struct snapshot_core *core = snapshot->cores;
         core < snapshot->cores + snapshot->ncores; core++) {
        size_t occupants = pin_get_length(core->json, "foreign", NULL) +
                           (pin_get_length(core->json, "jobs", NULL) > 0);
        drained += pin_get_bool(core->json, "drained", NULL);
        overlapped += occupants > 1 || strchr(core->mark, CORE_SIGN_SHARED);
    }
    put_single("drained_cores", "Drained cores, also those still in use.", (double)drained);
    put_single("overlapped_cores", "Cores with more than one job or busy pinned process.",
               (double)overlapped);
}

static const char *user_of(const struct snapshot *snapshot, size_t job)
{
    return pin_get_text(pin_get_item(snapshot->status, "jobs", job), "user", NULL);
}

static const char *user_on(const struct snapshot *snapshot, json_object *core, size_t index)
{
    return user_of(snapshot, snapshot_find_job(snapshot, core_job_id(core, index)));
}

/* A core counts once for a user, however many of that user's jobs are on it. */
static void count_core(json_object *counts, const struct snapshot *snapshot, json_object *core)
{
    for (size_t i = 0; i < pin_get_length(core, "jobs", NULL); i++) {
        size_t first = 0;
        while (strcmp(user_on(snapshot, core, first), user_on(snapshot, core, i)) != 0)
            first++;
        if (first == i)
            json_object_int_inc(pin_get(counts, user_on(snapshot, core, i)), 1);
    }
}

/* By user. NULL if memory ran out. */
static json_object *count_users_cores(const struct snapshot *snapshot)
{
    json_object *counts = json_object_new_object();
    for (size_t job = 0; job < snapshot->njobs; job++)
        pin_json_put(&counts, user_of(snapshot, job), pin_json_int(0));
    for (size_t i = 0; i < snapshot->ncores; i++)
        count_core(counts, snapshot, snapshot->cores[i].json);
    return counts;
}

static void put_users(json_object *counts)
{
    declare("user_cores", "Cores that a user's jobs and reservations hold.");
    json_object_object_foreach(counts, user, ncores) put_labelled(
        "user_cores", (const char *[]){"user", user, NULL}, json_object_get_double(ncores));
}

static void put_jobs(const struct snapshot *snapshot)
{
    double stopped = 0, favoured = 0, moves = 0;
    for (size_t i = 0; i < snapshot->njobs; i++) {
        json_object *job = pin_get_item(snapshot->status, "jobs", i);
        stopped += pin_get_bool(job, "stopped", NULL);
        favoured += pin_get_bool(job, "favoured", NULL);
        moves += number_of(job, "moves");
    }
    put_single("jobs", "Jobs and reservations that hold cores.", (double)snapshot->njobs);
    put_single("stopped_jobs", "Jobs that hold cores and are stopped.", stopped);
    put_single("favoured_jobs", "Jobs that come first on their cores.", favoured);
    put_single("job_moves", "How often the cores of the running jobs have changed.", moves);
    const char *favour = pin_get_text(pin_get(snapshot->status, "daemon"), "favour", NULL);
    declare("favour_info", "How the daemon favours jobs.");
    put_labelled("favour_info", (const char *[]){"mode", *favour ? favour : "none", NULL}, 1);
}

static const char *unpinned_user(json_object *status, size_t index)
{
    return pin_get_text(pin_get_item(status, "unpinned", index), "user", NULL);
}

static void put_unpinned(json_object *status)
{
    size_t count = pin_get_length(status, "unpinned", NULL);
    put_single("unpinned_cpus", "CPUs that unpinned processes keep busy.",
               unpinned_cpus(status, 0));
    declare("user_unpinned_cpus", "CPUs that a user's unpinned processes keep busy.");
    for (size_t i = 0; i < count; i++) {
        const char *user = unpinned_user(status, i);
        double percent = 0;
        size_t first = count;
        for (size_t other = count; other-- > 0;) {
            if (strcmp(unpinned_user(status, other), user) != 0)
                continue;
            percent += number_of(pin_get_item(status, "unpinned", other), "percent");
            first = other;
        }
        if (first == i)
            put_labelled("user_unpinned_cpus", (const char *[]){"user", user, NULL}, percent / 100);
    }
}

static void put_memory(json_object *memory)
{
    if (!memory)
        return;
    put_single("memory_bytes", "Memory that jobs can have.", number_of(memory, "total"));
    put_single("memory_available_bytes", "Memory that is not in use.",
               number_of(memory, "available"));
    put_single("memory_claimed_bytes", "Memory that jobs have claimed.",
               number_of(memory, "claimed"));
}

static const struct gpu_figure {
    const char *key; /* in the status, if the driver tells */
    const char *name, *help;
    double divisor;
} gpu_figures[] = {
    {"busy_percent", "gpu_busy_ratio", "The part of its time in which a GPU works.", 100},
    {"memory_used", "gpu_memory_used_bytes", "Memory that is in use on a GPU.", 1},
    {"memory_total", "gpu_memory_bytes", "Memory that a GPU has.", 1},
};

static void put_gpu_figure(json_object *status, const struct gpu_figure *figure)
{
    declare(figure->name, figure->help);
    for (size_t i = 0; i < pin_get_length(status, "gpus", NULL); i++) {
        json_object *gpu = pin_get_item(status, "gpus", i);
        char index[24];
        snprintf(index, sizeof index, "%.0f", number_of(gpu, "gpu"));
        if (pin_get(gpu, figure->key))
            put_labelled(figure->name, (const char *[]){"gpu", index, NULL},
                         number_of(gpu, figure->key) / figure->divisor);
    }
}

static void put_gpus(json_object *status)
{
    static const char *const states[] = {"free", "claimed", "foreign"};
    size_t count = pin_get_length(status, "gpus", NULL);
    if (count == 0)
        return;
    double in_state[PIN_COUNT(states)] = {0}, idle = 0;
    for (size_t i = 0; i < count; i++) {
        json_object *gpu = pin_get_item(status, "gpus", i);
        for (size_t state = 0; state < PIN_COUNT(states); state++)
            in_state[state] += strcmp(pin_get_text(gpu, "state", NULL), states[state]) == 0;
        idle += gpu_is_idle(status, gpu);
    }
    declare("gpus", "GPUs by state.");
    for (size_t state = 0; state < PIN_COUNT(states); state++)
        put_labelled("gpus", (const char *[]){"state", states[state], NULL}, in_state[state]);
    put_single("idle_claimed_gpus", "Claimed GPUs on which nothing runs.", idle);
    for (size_t i = 0; i < PIN_COUNT(gpu_figures); i++)
        put_gpu_figure(status, &gpu_figures[i]);
}

static void put_queue(json_object *status)
{
    size_t count = pin_get_length(status, "waiting", NULL);
    double cores = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        json_object *waiter = pin_get_item(status, "waiting", i);
        cores += number_of(waiter, "cores");
        longest = MAX(longest, number_of(waiter, "seconds"));
    }
    put_single("waiting_jobs", "Jobs that wait for cores.", (double)count);
    put_single("waiting_cores", "Cores that the waiting jobs need.", cores);
    put_single("longest_wait_seconds", "How long the oldest waiting job has waited.", longest);
    json_object *daemon = pin_get(status, "daemon");
    put_single("grants_total", "Jobs and reservations that this daemon has given cores.",
               number_of(daemon, "grants"));
    put_single("wait_seconds_total", "How long those had waited.",
               number_of(daemon, "waited_ms") / 1000);
}

static void put_drains(json_object *status)
{
    declare("drain_info", "A drain, with its CPUs and its reason.");
    for (size_t i = 0; i < pin_get_length(status, "drains", NULL); i++) {
        json_object *drain = pin_get_item(status, "drains", i);
        put_labelled("drain_info",
                     (const char *[]){"cpus", pin_get_text(drain, "cpus", NULL), "reason",
                                      pin_get_text(drain, "reason", NULL), NULL},
                     1);
    }
}

int display_metrics(json_object *status, struct pin_error *err)
{
    struct snapshot snapshot;
    int result = snapshot_read(&snapshot, status, err);
    json_object *users_cores = count_users_cores(&snapshot);
    if (result == 0 && !users_cores)
        result = pin_fail_memory(err);
    if (result == 0) {
        put_cores(&snapshot);
        put_users(users_cores);
        put_jobs(&snapshot);
        put_queue(status);
        put_drains(status);
        put_unpinned(status);
        put_memory(pin_get(status, "memory"));
        put_gpus(status);
    }
    json_object_put(users_cores);
    snapshot_clear(&snapshot);
    return result;
}
