#include "pinctl/jobs/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pinctl/args.h"

/* Reading the history takes a while if it is long. */
enum { LIVE_PAUSE_MS = 50, HISTORY_PAUSE_MS = 1000 };

/* The number alone stands for a job of this host. */
static const struct pin_record *find_record(const struct pin_history *history, const char *word)
{
    char host[HOST_NAME_MAX + 1], id[PIN_NAME_SIZE];
    pin_host_name(host, sizeof host);
    snprintf(id, sizeof id, "%s.%s", host, word);
    return *word ? pin_history_find(history, word) ?: pin_history_find(history, id) : NULL;
}

/* For a word of an id's form whose host is not this one. */
static bool names_other_host(const char *word, char other[PIN_NAME_SIZE])
{
    char host[HOST_NAME_MAX + 1];
    pin_host_name(host, sizeof host);
    const char *dot = strchr(word, '.');
    snprintf(other, PIN_NAME_SIZE, "%.*s", dot ? (int)(dot - word) : 0, word);
    return *other && ctl_number(dot + 1, INT64_MAX) >= 0 && strcmp(other, host) != 0;
}

static int look_in_history(struct job_lookup *job, const char *word, struct pin_error *err)
{
    struct pin_error why = {0};
    pin_history_clear(&job->history);
    if (pin_history_load(&job->history, &why) < 0)
        pin_history_clear(&job->history);
    if ((job->record = find_record(&job->history, word)))
        return 0;
    char host[PIN_NAME_SIZE];
    if (names_other_host(word, host))
        return pin_fail(
            err, PIN_INVALID,
            "no job '%.100s' was started here; if that is its id, run this command on %s", word,
            host);
    if (why.code)
        return pin_fail(err, PIN_INVALID, "no job '%.100s' of yours waits or runs here, and %s",
                        word, why.text);
    return pin_fail(err, PIN_INVALID,
                    "you have no job '%.100s' on this host, and %s; 'pinctl status' and 'pinctl "
                    "history' list yours",
                    word,
                    geteuid() == 0 ? "another user's ended job needs --user"
                                   : "only root may touch another user's");
}

/* In the history as read for an earlier word. Only by its id: a name may have passed on since. */
static const struct pin_record *find_ended(const struct pin_history *history, const char *id)
{
    const struct pin_record *record = pin_history_find(history, id);
    return record && strcmp(record->id, id) == 0 && pin_record_has_ended(record) ? record : NULL;
}

int job_look_up(struct job_lookup *job, const char *word, struct pin_error *err)
{
    live_job_close(&job->live);
    job->record = NULL;
    int found = live_job_find(&job->live, &job->list, word, err);
    if (found != 0)
        return MIN(found, 0);
    job->record = find_ended(&job->history, word);
    return job->record ? 0 : look_in_history(job, word, err);
}

void job_lookup_clear(struct job_lookup *job)
{
    live_job_close(&job->live);
    pin_history_clear(&job->history);
    free(job->list.jobs);
}

int job_has_ended(struct job_lookup *job, struct pin_error *err)
{
    if (!job->record)
        return !live_job_update(&job->live);
    char key[PIN_NAME_SIZE];
    snprintf(key, sizeof key, "%s", job->record->key);
    if (!pin_record_has_ended(job->record) && look_in_history(job, key, err) < 0)
        return -1;
    return pin_record_has_ended(job->record);
}

void job_lookup_pause(const struct job_lookup *job)
{
    usleep(1000 * (job->record ? HISTORY_PAUSE_MS : LIVE_PAUSE_MS));
}

static int explain_absence(const struct pin_record *record, struct pin_error *err)
{
    char host[HOST_NAME_MAX + 1];
    pin_host_name(host, sizeof host);
    if (pin_record_has_ended(record))
        return pin_fail(err, PIN_INVALID, "job %s has already ended, with status %" PRId64,
                        record->id, record->status);
    if (strcmp(record->host, host) != 0)
        return pin_fail(err, PIN_INVALID, "job %s was started on %s; run this command there",
                        record->id, record->host);
    return pin_fail(err, PIN_INVALID,
                    "job %s is out of reach; run this command in the same group (see 'sg') and "
                    "container as its pinrun, which is pid %" PRId64,
                    record->id, record->pid);
}

int job_require_live(struct job_lookup *lookup, const char *word, struct live_job *job,
                     struct pin_error *err)
{
    int result = job_look_up(lookup, word, err);
    if (result == 0 && lookup->record)
        result = explain_absence(lookup->record, err);
    *job = lookup->live;
    lookup->live = LIVE_JOB_NONE;
    return result;
}
