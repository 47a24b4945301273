/* One host's status as text: a summary, the cores, then jobs, other load, GPUs and waiters. */
#include <stdlib.h>
#include <string.h>

#include "pinctl/display/display.h"
#include "pinctl/display/sections.h"

static const char *text_of(json_object *object, const char *key)
{
    return pin_get_text(object, key, NULL);
}

static long number_of(json_object *object, const char *key)
{
    return (long)pin_get_int(object, key, INT32_MAX, NULL);
}

const char *short_command(json_object *job)
{
    const char *command = text_of(job, "command");
    const char *slash = *command == '/' ? memrchr(command, '/', strcspn(command, " ")) : NULL;
    return slash ? slash + 1 : command;
}

static void put_age(struct table_row *row, json_object *job)
{
    long seconds = number_of(job, "seconds"), minutes = seconds / 60, hours = minutes / 60;
    if (hours >= 24)
        table_put(row, "%ldd%02ldh", hours / 24, hours % 24);
    else if (hours)
        table_put(row, "%ldh%02ldm", hours, minutes % 60);
    else if (minutes)
        table_put(row, "%ldm%02lds", minutes, seconds % 60);
    else
        table_put(row, "%lds", seconds);
}

/* What keeps a batch job on its cores. */
static const struct enforcement {
    const char *name; /* in the status */
    const char *note;
    const char *sentence;
} enforcements[] = {
    {"cgroup", "batch job in a cgroup", "Batch jobs are confined by cgroups."},
    {"affinity", "batch job with a mask",
     "Batch jobs are confined by affinity masks; a process that strays is moved back."},
    {"batch", "batch job, adopted", NULL},
    {"none", "batch job, unbound", "Batch jobs are not confined."},
    {NULL, "batch job", NULL},
};

static const struct enforcement *enforcement_of(json_object *object)
{
    const struct enforcement *each = enforcements;
    while (each->name && strcmp(each->name, text_of(object, "enforcement")) != 0)
        each++;
    return each;
}

static bool is_reservation(json_object *job)
{
    return pin_get_bool(job, "reservation", NULL);
}

static int64_t memory_of(json_object *object, const char *key)
{
    return pin_get_int(object, key, INT64_MAX, NULL);
}

/* What the daemon does for jobs is said once, above, so only the exceptions are noted. */
static void note_favour(char note[], const struct snapshot *snapshot, json_object *job)
{
    const char *in_force = text_of(pin_get(snapshot->status, "daemon"), "favour");
    size_t nleft = pin_get_length(job, "left_ranks", NULL);
    if (nleft == 1)
        table_list(note, "rank %d left its cores",
                   json_object_get_int(pin_get_item(job, "left_ranks", 0)));
    else if (nleft > 1)
        table_list(note, "%zu ranks left their cores", nleft);
    else if (*in_force && strcmp(in_force, "none") != 0 && pin_get(job, "favoured") &&
             !pin_get_bool(job, "favoured", NULL))
        table_list(note, "not favoured");
}

static void put_note(struct table_row *row, const struct snapshot *snapshot, json_object *job)
{
    size_t parent = snapshot_find_job(snapshot, text_of(job, "parent"));
    long moves = number_of(job, "moves");
    char note[TABLE_CELL_SIZE] = "";
    if (is_reservation(job))
        table_list(note, "%s", enforcement_of(job)->note);
    if (pin_get_bool(job, "stopped", NULL))
        table_list(note, "stopped");
    if (pin_get_bool(job, "shared", NULL))
        table_list(note, "sharing");
    if (moves > 0)
        table_list(note, moves == 1 ? "moved once" : "moved %ld times", moves);
    if (parent < snapshot->njobs)
        table_list(note, "in %s", job_label(parent).text);
    if (*text_of(job, "gpus"))
        table_list(note, "GPU %s", text_of(job, "gpus"));
    if (memory_of(job, "memory"))
        table_list(note, "%s", pin_size_text(memory_of(job, "memory")).text);
    note_favour(note, snapshot, job);
    table_put(row, "%s", note);
}

static const struct table_column job_columns[] = {
    {"", TABLE_WORD},        {"JOB", TABLE_NAME},
    {"NAME", TABLE_TEXT},    {"USER", TABLE_TEXT},
    {"RANKS", TABLE_NUMBER}, {"TIME", TABLE_NUMBER},
    {"CPUS", TABLE_TEXT},    {"COMMAND", TABLE_TEXT},
    {"NOTE", TABLE_TEXT},    {0},
};

static size_t list_jobs(struct table_row rows[], const struct snapshot *snapshot,
                        struct pin_error *err)
{
    for (size_t i = 0; i < snapshot->njobs; i++) {
        json_object *job = pin_get_item(snapshot->status, "jobs", i);
        struct job_label label = job_label(i);
        const char *cpus = pin_get_text(job, "cpus", err);
        rows[i].style = label.style;
        table_put(&rows[i], "%s", label.text);
        table_put(&rows[i], "%s", text_of(job, "job"));
        table_put(&rows[i], "%s", text_of(job, "name"));
        table_put(&rows[i], "%s", text_of(job, "user"));
        table_put(&rows[i], is_reservation(job) ? "-" : "%zu", pin_get_length(job, "ranks", err));
        put_age(&rows[i], job);
        table_put(&rows[i], "%s", *cpus ? cpus : "none");
        table_put(&rows[i], "%s", short_command(job));
        put_note(&rows[i], snapshot, job);
    }
    return snapshot->njobs;
}

/* Whether the core has this foreign process; pid 0 stands for all that are hidden. */
static bool has_foreign(const struct snapshot_core *core, long pid)
{
    size_t count = pin_get_length(core->json, "foreign", NULL);
    for (size_t i = 0; i < count; i++) {
        if (number_of(pin_get_item(core->json, "foreign", i), "pid") == pid)
            return true;
    }
    return count == 0 && pid == 0 && core->state == CORE_FOREIGN;
}

/* Fills a row for the process (NULL: the hidden ones) if `first` is the first core that has it. */
static bool put_foreign(struct table_row *row, const struct snapshot *snapshot, size_t first,
                        json_object *process, struct pin_error *err)
{
    long pid = number_of(process, "pid");
    for (size_t i = first; i-- > 0;) {
        if (has_foreign(&snapshot->cores[i], pid))
            return false;
    }
    hwloc_bitmap_t cpus = pin_set_parse("", err);
    if (!cpus)
        return false;
    for (size_t i = first; i < snapshot->ncores; i++) {
        if (has_foreign(&snapshot->cores[i], pid))
            core_add_cpus(cpus, snapshot->cores[i].json, err);
    }
    row->style = core_states[CORE_FOREIGN].style;
    table_put(row, "%c", core_states[CORE_FOREIGN].sign);
    table_put(row, pid ? "pid %ld" : "hidden", pid);
    table_put(row, "%s", text_of(process, "user"));
    table_put(row, "%s", pin_set_text(cpus).text);
    table_put(row, "%s", process ? text_of(process, "command") : "(another user or container)");
    hwloc_bitmap_free(cpus);
    return true;
}

static const struct table_column foreign_columns[] = {
    {"", TABLE_WORD},     {"FOREIGN LOAD", TABLE_WORD}, {"USER", TABLE_TEXT},
    {"CPUS", TABLE_TEXT}, {"COMMAND", TABLE_TEXT},      {0},
};

static size_t list_foreign(struct table_row rows[], const struct snapshot *snapshot,
                           struct pin_error *err)
{
    size_t nrows = 0;
    for (size_t c = 0; c < snapshot->ncores; c++) {
        json_object *core = snapshot->cores[c].json;
        size_t count = pin_get_length(core, "foreign", err);
        if (count == 0 && snapshot->cores[c].state == CORE_FOREIGN)
            nrows += put_foreign(&rows[nrows], snapshot, c, NULL, err);
        for (size_t i = 0; i < count; i++)
            nrows += put_foreign(&rows[nrows], snapshot, c, pin_get_item(core, "foreign", i), err);
    }
    return nrows;
}

static const struct table_column waiter_columns[] = {
    {"", TABLE_NUMBER},       {"WAITING JOB", TABLE_NAME},
    {"NAME", TABLE_TEXT},     {"USER", TABLE_TEXT},
    {"CORES", TABLE_NUMBER},  {"MEMORY", TABLE_NUMBER},
    {"WAITED", TABLE_NUMBER}, {"COMMAND", TABLE_TEXT},
    {"NOTE", TABLE_WORD},     {0},
};

static size_t list_waiters(struct table_row rows[], const struct snapshot *snapshot,
                           struct pin_error *err)
{
    size_t count = pin_get_length(snapshot->status, "waiting", err);
    for (size_t i = 0; i < count; i++) {
        json_object *waiter = pin_get_item(snapshot->status, "waiting", i);
        table_put(&rows[i], "%zu", i + 1);
        table_put(&rows[i], "%s", text_of(waiter, "job"));
        table_put(&rows[i], "%s", text_of(waiter, "name"));
        table_put(&rows[i], "%s", text_of(waiter, "user"));
        table_put(&rows[i], "%ld", number_of(waiter, "cores"));
        int64_t memory = memory_of(waiter, "memory");
        table_put(&rows[i], "%s", memory ? pin_size_text(memory).text : "");
        put_age(&rows[i], waiter);
        table_put(&rows[i], "%s", short_command(waiter));
        const char *note = pin_get_bool(waiter, "promoted", err) ? "promoted" : "";
        table_put(&rows[i], "%s", pin_get_bool(waiter, "stopped", err) ? "stopped" : note);
    }
    return count;
}

static const struct table_column drain_columns[] = {
    {"", TABLE_WORD},
    {"DRAINED CPUS", TABLE_TEXT},
    {"TIME", TABLE_NUMBER},
    {"REASON", TABLE_TEXT},
    {0},
};

static size_t list_drains(struct table_row rows[], const struct snapshot *snapshot,
                          struct pin_error *err)
{
    size_t count = pin_get_length(snapshot->status, "drains", err);
    for (size_t i = 0; i < count; i++) {
        json_object *drain = pin_get_item(snapshot->status, "drains", i);
        table_put(&rows[i], "%c", core_states[CORE_DRAINED].sign);
        table_put(&rows[i], "%s", text_of(drain, "cpus"));
        put_age(&rows[i], drain);
        table_put(&rows[i], "%s", text_of(drain, "reason"));
    }
    return count;
}

static const struct section *const sections[] = {
    &(const struct section){job_columns, list_jobs},
    &(const struct section){foreign_columns, list_foreign},
    &unpinned_section,
    &gpu_section,
    &(const struct section){drain_columns, list_drains},
    &(const struct section){waiter_columns, list_waiters},
    &details_section,
};

static size_t most_rows(const struct snapshot *snapshot)
{
    static const char *const lists[] = {"jobs", "unpinned", "gpus", "drains", "waiting"};
    size_t count = 1;
    for (size_t i = 0; i < PIN_COUNT(lists); i++)
        count += pin_get_length(snapshot->status, lists[i], NULL);
    for (size_t i = 0; i < snapshot->ncores; i++)
        count += pin_get_length(snapshot->cores[i].json, "foreign", NULL);
    return count;
}

static void draw_sections(const struct screen *screen, const struct snapshot *snapshot,
                          struct pin_error *err)
{
    struct table_row *rows = pin_calloc(most_rows(snapshot), sizeof *rows, err);
    for (size_t i = 0; rows && i < PIN_COUNT(sections); i++) {
        size_t nrows = sections[i]->list(rows, snapshot, err);
        if (nrows == 0)
            continue;
        screen_print(screen, NULL, "\n");
        table_draw(screen, sections[i]->columns, rows, nrows);
        memset(rows, 0, nrows * sizeof *rows);
    }
    free(rows);
}

static void draw_memory_and_load(struct screen *screen, json_object *status)
{
    json_object *memory = pin_get(status, "memory");
    int64_t claimed = memory_of(memory, "claimed");
    if (memory_of(memory, "total"))
        screen_flow(screen, 1, "Memory: %s of %s available%s%s%s.",
                    pin_size_text(memory_of(memory, "available")).text,
                    pin_size_text(memory_of(memory, "total")).text, claimed ? ", " : "",
                    claimed ? pin_size_text(claimed).text : "", claimed ? " claimed" : "");
    if (pin_get_length(status, "unpinned", NULL))
        screen_flow(screen, 1, "Unpinned load: %.1f CPUs.", unpinned_cpus(status, 0));
    screen_end_flow(screen);
}

static void draw_sentence(struct screen *screen, const char *start, const char *reason)
{
    char text[512];
    snprintf(text, sizeof text, "%s%s%s.", start, *reason ? ": " : "", reason);
    screen_paragraph(screen, text);
}

static void draw_favour(struct screen *screen, json_object *daemon)
{
    const char *in_force = text_of(daemon, "favour"), *note = text_of(daemon, "favour_note");
    if (!*in_force || pin_get_bool(daemon, "pretend", NULL))
        return;
    if (strcmp(in_force, "none") == 0)
        draw_sentence(screen, "Jobs are not favoured over other programs", note);
    else if (strcmp(in_force, "delegated") == 0)
        draw_sentence(screen, "Jobs are favoured within your delegated cgroup", note);
    else
        draw_sentence(screen, "Jobs are favoured: they come first on their cores", note);
}

static void draw_summary(struct screen *screen, const struct snapshot *snapshot)
{
    size_t online = snapshot->ncores - snapshot->in_state[CORE_OFFLINE];
    size_t waiting = pin_get_length(snapshot->status, "waiting", NULL);
    json_object *daemon = pin_get(snapshot->status, "daemon");
    bool pretend = pin_get_bool(daemon, "pretend", NULL);
    screen_flow(screen, 1, "%s%s:", text_of(snapshot->status, "host"),
                pretend ? " (pretend machine)" : "");
    screen_flow(screen, 1, "%zu of %zu core%s free,", snapshot->in_state[CORE_FREE], online,
                PIN_PLURAL(online));
    for (size_t state = CORE_CLAIMED; state < CORE_STATES; state++) {
        if (snapshot->in_state[state] && state != CORE_OFFLINE)
            screen_flow(screen, 1, "%zu %s,", snapshot->in_state[state], core_states[state].name);
    }
    screen_flow(screen, 1, "%zu job%s%s", snapshot->njobs, PIN_PLURAL(snapshot->njobs),
                waiting ? "," : "");
    if (waiting)
        screen_flow(screen, 1, "%zu waiting", waiting);
    screen_end_flow(screen);
    draw_memory_and_load(screen, snapshot->status);
    draw_favour(screen, daemon);
    if (pin_get(snapshot->status, "gpus_note"))
        draw_sentence(screen, "The use of the GPUs is unknown",
                      text_of(snapshot->status, "gpus_note"));
    if (pin_get_bool(daemon, "system", NULL) && enforcement_of(daemon)->sentence)
        screen_paragraph(screen, enforcement_of(daemon)->sentence);
    screen_print(screen, NULL, "\n");
}

int display_host(struct screen *screen, json_object *status, struct pin_error *err)
{
    struct snapshot snapshot;
    if (snapshot_read(&snapshot, status, err) == 0) {
        draw_summary(screen, &snapshot);
        display_grid(screen, &snapshot);
        draw_sections(screen, &snapshot, err);
    }
    snapshot_clear(&snapshot);
    return err->code ? -1 : 0;
}
