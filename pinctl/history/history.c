/* pinctl history. */
#include "libpin/history/history.h"

#include <stdio.h>
#include <unistd.h>

#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/history/forms.h"
#include "pinctl/history/since.h"
#include "pinctl/jobs/as_user.h"

enum { ON_A_SCREEN = 20, MAX_NAMED = 1024 };

struct query {
    const char *words[MAX_NAMED];
    size_t nwords;
    int64_t since;
    int64_t last;     /* 0 for all */
    const char *user; /* or NULL */
    bool json;
};

/* Options may stand between the jobs. */
static int parse(char **args, struct query *query)
{
    enum { JSON, SINCE, LAST, USER };
    struct ctl_option options[] = {[JSON] = {.name = "--json"},
                                   [SINCE] = {.name = "--since", .takes_value = true},
                                   [LAST] = {.name = "--last", .takes_value = true},
                                   [USER] = {.name = "--user", .takes_value = true}};
    int status;
    while (!(status = ctl_parse(args, options, PIN_COUNT(options), &args)) && *args) {
        if (query->nwords == MAX_NAMED)
            return ctl_usage("name at most %d jobs", MAX_NAMED);
        query->words[query->nwords++] = *args++;
    }
    if (status)
        return status;
    query->user = options[USER].value;
    query->json = options[JSON].value;
    if (options[LAST].value && (query->last = ctl_number(options[LAST].value, INT64_MAX)) < 1)
        return ctl_usage("--last needs a number of 1 or more, not '%s'", options[LAST].value);
    return since_parse(options[SINCE].value, pin_record_clock(), &query->since);
}

static bool is_wanted(const struct pin_record *job, const struct query *query)
{
    bool is_named = query->nwords == 0;
    for (size_t i = 0; !is_named && i < query->nwords; i++)
        is_named = pin_history_matches(job, query->words[i]);
    return is_named && pin_record_has_ended(job) && pin_record_end(job) >= query->since;
}

static struct jobs last_of(struct jobs jobs, size_t count)
{
    count = MIN(count, jobs.count);
    return (struct jobs){jobs.items + (jobs.count - count), count};
}

/* Drops the others from the history. */
static struct jobs select_jobs(struct pin_history *history, const struct query *query)
{
    size_t kept = 0;
    for (size_t i = 0; i < history->njobs; i++) {
        if (is_wanted(&history->jobs[i], query) && kept++ < i)
            history->jobs[kept - 1] = history->jobs[i];
    }
    history->njobs = kept;
    struct jobs jobs = {history->jobs, kept};
    return query->last && kept ? last_of(jobs, (size_t)query->last) : jobs;
}

static bool has_ended_job(const struct pin_history *history, const char *word)
{
    for (size_t i = 0; i < history->njobs; i++) {
        if (pin_record_has_ended(&history->jobs[i]) && pin_history_matches(&history->jobs[i], word))
            return true;
    }
    return false;
}

static int check_names(const struct pin_history *history, const struct query *query)
{
    int status = 0;
    for (size_t i = 0; i < query->nwords; i++) {
        const char *word = query->words[i];
        if (has_ended_job(history, word))
            continue;
        if (pin_history_find(history, word))
            ctl_say("the job '%s' has not ended; pinctl wait waits for that", word);
        else
            ctl_say("you have no job '%s' in the history; pinctl history lists them", word);
        status = CTL_EXIT_REFUSED;
    }
    return status;
}

static int show_on_terminal(struct jobs jobs, const struct query *query, struct pin_error *err)
{
    struct jobs shown = query->last || query->since ? jobs : last_of(jobs, ON_A_SCREEN);
    if (form_table(shown, err) < 0)
        return -1;
    if (shown.count < jobs.count)
        printf("The last %zu of %zu; --last N shows more. ", shown.count, jobs.count);
    puts("For details: pinctl history JOB");
    return 0;
}

static int show(struct jobs jobs, const struct query *query, struct pin_error *err)
{
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    if (query->json)
        form_json(jobs);
    else if (query->nwords > 0)
        form_details(jobs);
    else if (!isatty(STDOUT_FILENO))
        form_lines(jobs);
    else if (jobs.count > 0)
        return show_on_terminal(jobs, query, err);
    else
        puts(query->since ? "No job of yours has ended since then." : "No job of yours has ended.");
    return 0;
}

int ctl_history(char **args)
{
    struct query query = {0};
    struct pin_history history;
    struct pin_error err;
    int status = parse(args, &query) ?: jobs_become_user(query.user);
    if (status)
        return status;
    int result = pin_history_load(&history, &err);
    if (result == 0) {
        if (history.nlater > 0)
            ctl_say("%zu of the jobs are left out, as only a later release of Pin can read them",
                    history.nlater);
        status = check_names(&history, &query);
        result = show(select_jobs(&history, &query), &query, &err);
    }
    pin_history_clear(&history);
    return result < 0 ? ctl_refuse(&err) : status;
}
