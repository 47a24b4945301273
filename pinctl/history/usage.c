/* pinctl usage: from the system daemon's accounts, or else from the caller's own history. */
#include <stdlib.h>
#include <unistd.h>

#include "libpin/client/client.h"
#include "libpin/history/history.h"
#include "libpin/sys/user.h"
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/display/display.h"
#include "pinctl/display/table.h"
#include "pinctl/history/since.h"

enum { CORES_HELD, CORES_USED, GPUS_HELD, GPUS_USED, FIGURES };
static const char *const keys[FIGURES] = {"core_ms", "cpu_ms", "gpu_ms", "gpu_busy_ms"};

struct hours {
    uid_t uid;
    int64_t figures[FIGURES]; /* milliseconds */
};

struct usage {
    struct hours *users;
    size_t count;
    bool is_from_daemon;
};

/* A job that was running at that date counts in part. */
static void add_job(struct hours *hours, const struct pin_record *job, int64_t since)
{
    const int64_t figures[FIGURES] = {job->core_ms, job->cpu_ms, job->gpu_ms, job->gpu_busy_ms};
    int64_t after = pin_record_end(job) - since;
    if (job->nested > 0 || after < 0)
        return;
    double part = after >= job->run_ms ? 1 : (double)after / (double)job->run_ms;
    for (size_t i = 0; i < FIGURES; i++) {
        int64_t figure = (int64_t)(part * (double)MAX(figures[i], 0));
        hours->figures[i] = MIN(hours->figures[i] + figure, INT64_MAX / 2);
    }
}

static int read_history(struct usage *usage, int64_t since, struct pin_error *err)
{
    if (!(usage->users = pin_calloc(1, sizeof *usage->users, err)))
        return -1;
    usage->users[usage->count++].uid = geteuid();
    struct pin_history history;
    int result = pin_history_load(&history, err);
    for (size_t i = 0; i < history.njobs; i++)
        add_job(usage->users, &history.jobs[i], since);
    pin_history_clear(&history);
    return result;
}

static int by_hours_held(const void *left, const void *right)
{
    const struct hours *a = left, *b = right;
    return PIN_COMPARE(b->figures[CORES_HELD], a->figures[CORES_HELD])
               ?: PIN_COMPARE(a->uid, b->uid);
}

static int read_accounts(struct usage *usage, json_object *reply, struct pin_error *err)
{
    size_t count = pin_get_length(reply, "users", NULL);
    usage->is_from_daemon = true;
    if (!(usage->users = pin_calloc(count + 1, sizeof *usage->users, err)))
        return -1;
    for (size_t n = 0; n < count; n++) {
        json_object *item = pin_get_item(reply, "users", n);
        struct hours hours = {.uid = (uid_t)pin_get_int(item, "uid", UINT32_MAX, NULL)};
        bool has_any = false;
        for (size_t i = 0; i < FIGURES; i++)
            has_any |= (hours.figures[i] = pin_get_int(item, keys[i], INT64_MAX, NULL)) > 0;
        if (has_any)
            usage->users[usage->count++] = hours;
    }
    qsort(usage->users, usage->count, sizeof *usage->users, by_hours_held);
    return 0;
}

/* A daemon from before an upgrade refuses the request, and has no accounts. */
static int gather(struct usage *usage, int64_t since, bool is_own, struct pin_error *err)
{
    struct pin_reply reply = PIN_NO_REPLY;
    int result =
        is_own ? 0
               : pin_call_system(PIN_REQUEST("usage", {"since", pin_json_int(since)}), &reply, err);
    if (result == 0 && pin_get(reply.body, "users"))
        result = read_accounts(usage, reply.body, err);
    else if (result == 0 || err->code == PIN_INVALID)
        result = read_history(usage, since, err);
    pin_reply_clear(&reply);
    return result;
}

static int print_json(const struct usage *usage, int64_t since, struct pin_error *err)
{
    json_object *users = json_object_new_array();
    for (const struct hours *user = usage->users; user < usage->users + usage->count; user++) {
        json_object *item = PIN_OBJECT({"user", pin_json_text(pin_user_name(user->uid).text)},
                                       {"uid", pin_json_int(user->uid)});
        for (size_t i = 0; i < FIGURES; i++)
            pin_json_put(&item, keys[i], pin_json_int(user->figures[i]));
        pin_json_append(&users, item);
    }
    json_object *json = PIN_OBJECT(
        {"version", pin_json_int(1)}, {"since_ms", pin_json_int(since)},
        {"source", pin_json_text(usage->is_from_daemon ? "pind" : "history")}, {"users", users});
    int result = display_json(json, err);
    json_object_put(json);
    return result;
}

/* Enough digits to show a short job. */
static void put_hours(struct table_row *row, int64_t milliseconds)
{
    double hours = (double)milliseconds / 3600e3;
    table_put(row, "%.*f", milliseconds == 0 ? 0 : hours < 0.1 ? 4 : hours < 100 ? 2 : 0, hours);
}

static int print_table(const struct usage *usage, struct pin_error *err)
{
    static const struct table_column columns[] = {
        {"USER", TABLE_TEXT},   {"CORE-HOURS HELD", TABLE_NUMBER},
        {"USED", TABLE_NUMBER}, {"GPU-HOURS HELD", TABLE_NUMBER},
        {"USED", TABLE_NUMBER}, {0}};
    struct table_row *rows = pin_calloc(usage->count + 1, sizeof *rows, err);
    if (!rows)
        return -1;
    for (size_t n = 0; n < usage->count; n++) {
        table_put(&rows[n], "%s", pin_user_name(usage->users[n].uid).text);
        for (size_t i = 0; i < FIGURES; i++)
            put_hours(&rows[n], usage->users[n].figures[i]);
    }
    struct screen screen = screen_for(stdout);
    if (usage->count > 0)
        table_draw(&screen, columns, rows, usage->count);
    puts(!usage->is_from_daemon ? "Your jobs on all hosts, from your history."
         : usage->count > 0     ? "All users on this host, as the system's pind has counted."
                                : "Nobody has held a core or a GPU of this host in that time.");
    free(rows);
    return 0;
}

int ctl_usage_hours(char **args)
{
    enum { JSON, SINCE, OWN };
    struct ctl_option options[] = {[JSON] = {.name = "--json"},
                                   [SINCE] = {.name = "--since", .takes_value = true},
                                   [OWN] = {.name = "--own"}};
    int64_t since;
    int status = ctl_parse(args, options, PIN_COUNT(options), NULL)
                     ?: since_parse(options[SINCE].value, pin_record_clock(), &since);
    if (status)
        return status;
    struct usage usage = {0};
    struct pin_error err = {0};
    int result = gather(&usage, since, options[OWN].value, &err);
    if (result == 0)
        result = options[JSON].value ? print_json(&usage, since, &err) : print_table(&usage, &err);
    free(usage.users);
    return result < 0 ? ctl_refuse(&err) : 0;
}
