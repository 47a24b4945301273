#include "launcher/head/recorder.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "launcher/head/terminal.h"
#include "launcher/head/totals.h"
#include "launcher/history/command_line.h"
#include "launcher/history/writer.h"
#include "launcher/util/exit.h"

/* A job that is over by then is written once, at its end. */
enum { UNRECORDED_MS = 10 };

/* The record is rewritten so often that a head that is killed loses a small part of its time. */
enum { FIRST_MS = 50, MIN_INTERVAL_MS = 1000, MAX_INTERVAL_MS = 60000 };

/* For a file server. Nobody waits for a detached job's head, and its record is all that is left. */
enum { PATIENCE_MS = 500, ANNOUNCE_PATIENCE_MS = 3000, DETACHED_PATIENCE_MS = 30000 };

/* The end of a longer job is worth a wait for the disk, as are both ends of a detached one. */
enum { DURABLE_MS = 30000 };

struct recorder {
    const struct world *world;
    struct writer *writer;
    struct event *timer;
    struct totals totals;
    char *id, *command, *directory, *output, *errors, *files;
    int64_t submitted;      /* the date */
    int64_t began, started; /* by elapsed(); the second is 0 while it waits */
    bool is_detached, is_cancelled, is_refused, has_posted;
};

/* Unlike pin_now() it goes on during a suspension, or the job's end would get a wrong date. */
static int64_t elapsed(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static char *file_of(int fd)
{
    char link[] = "/proc/self/fd/0", path[PATH_MAX];
    struct stat info;
    link[strlen(link) - 1] = (char)('0' + fd);
    bool is_file = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink > 0;
    ssize_t length = is_file ? readlink(link, path, sizeof path - 1) : 0;
    path[MAX(length, 0)] = '\0';
    return xstrdup(path);
}

static char *pattern_of(const struct output_rules *rules, const char *directory)
{
    const char *pattern = rules->files[0] ?: rules->files[1] ?: "";
    return !*pattern || *pattern == '/' ? xstrdup(pattern) : xformat("%s/%s", directory, pattern);
}

/* Not in recorder_create(), which would hold up the launch. */
static void describe_job(struct recorder *recorder)
{
    const struct world *first = recorder->world;
    recorder->id = xstrdup(pin_get_text(first->jobspec, "id", NULL));
    recorder->command = command_line_of(first->job);
    recorder->directory = xstrdup(pin_get_text(first->jobspec, "directory", NULL));
    recorder->output = file_of(STDOUT_FILENO);
    recorder->errors = file_of(STDERR_FILENO);
    recorder->files = pattern_of(&first->job->output, recorder->directory);
}

static void post(struct recorder *recorder, enum pin_cause cause, int status, const char *message)
{
    if (!recorder->has_posted)
        describe_job(recorder);
    const struct job *job = recorder->world->job;
    int64_t now = elapsed(), started = recorder->started;
    char *hosts = totals_hosts(&recorder->totals);
    struct pin_record record = {.id = recorder->id,
                                .name = job->name ?: "",
                                .cause = cause,
                                .message = message,
                                .status = status,
                                .submitted = recorder->submitted,
                                .wait_ms = (started ?: now) - recorder->began,
                                .run_ms = started ? now - started : PIN_UNKNOWN,
                                .detached = recorder->is_detached,
                                .ranks = (int64_t)recorder->world->plan.size,
                                .command = recorder->command,
                                .sweep = job->sweep.values ?: "",
                                .directory = recorder->directory,
                                .hosts = hosts,
                                .output = recorder->output,
                                .errors = recorder->errors,
                                .files = recorder->files};
    if (recorder->is_refused)
        record.name = record.output = record.errors = record.files = "";
    totals_fill(&recorder->totals, &record);
    bool is_durable = pin_record_has_ended(&record)
                          ? recorder->is_detached || now - recorder->began >= DURABLE_MS
                          : recorder->is_detached && !recorder->has_posted;
    writer_post(recorder->writer, &record, is_durable);
    recorder->has_posted = true;
    free(hosts);
}

static void post_progress(void *context)
{
    struct recorder *recorder = context;
    bool is_first_of_run = recorder->started && !recorder->has_posted; /* it lacks the cores */
    post(recorder, recorder->started ? PIN_CAUSE_RUNNING : PIN_CAUSE_WAITING, PIN_UNKNOWN, "");
    int64_t age = elapsed() - (recorder->started ?: recorder->began);
    timer_start(recorder->timer,
                is_first_of_run ? FIRST_MS : MIN(MAX(age / 8, MIN_INTERVAL_MS), MAX_INTERVAL_MS));
}

struct recorder *recorder_create(const struct world *first)
{
    struct writer *writer = first->job->is_outermost ? writer_create() : NULL;
    if (!writer)
        return NULL;
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    *recorder = (struct recorder){.world = first,
                                  .writer = writer,
                                  .timer = timer_new(first->base, post_progress, recorder),
                                  .submitted = pin_record_clock(),
                                  .began = elapsed(),
                                  .is_detached = first->job->detach};
    if (recorder->is_detached) /* it may be announced at once */
        post_progress(recorder);
    else
        timer_start(recorder->timer, UNRECORDED_MS);
    return recorder;
}

void recorder_receive(struct recorder *recorder, const struct world *world,
                      const struct frame *frame)
{
    if (!recorder)
        return;
    if (frame->type == FRAME_TALLY)
        totals_add(&recorder->totals, world, frame);
    if (!recorder->started && world->ending->state.stage == STAGE_RUNNING) {
        recorder->started = elapsed();
        if (recorder->has_posted)
            timer_start(recorder->timer, FIRST_MS);
    }
}

void recorder_note_cancel(struct recorder *recorder)
{
    if (recorder)
        recorder->is_cancelled = true;
}

void recorder_note_refusal(struct recorder *recorder)
{
    if (recorder)
        recorder->is_refused = true;
}

int recorder_flush(struct recorder *recorder, struct pin_error *err)
{
    return recorder ? writer_flush(recorder->writer, ANNOUNCE_PATIENCE_MS, err) : 0;
}

static enum pin_cause cause_of(const struct recorder *recorder, int status)
{
    int interrupt = recorder->world->ending->state.interrupt;
    if (recorder->is_cancelled)
        return PIN_CAUSE_CANCELLED;
    if (status == EXIT_SUCCESS)
        return PIN_CAUSE_SUCCEEDED;
    if (status == EXIT_TIMEOUT && interrupt == SIGTERM)
        return PIN_CAUSE_TIMEOUT;
    if (interrupt || (status == EXIT_SIGNAL + SIGINT && terminal_was_interrupted()))
        return PIN_CAUSE_INTERRUPTED;
    return status == EXIT_FULL && !recorder->started ? PIN_CAUSE_NO_ROOM : PIN_CAUSE_FAILED;
}

void recorder_end(struct recorder *recorder, int status)
{
    if (!recorder)
        return;
    event_drop(&recorder->timer);
    post(recorder, cause_of(recorder, status), status, recorder->world->ending->reason);
}

void recorder_destroy(struct recorder *recorder)
{
    if (!recorder)
        return;
    writer_flush(recorder->writer, recorder->is_detached ? DETACHED_PATIENCE_MS : PATIENCE_MS,
                 NULL);
    writer_destroy(recorder->writer);
    totals_clear(&recorder->totals);
    char *texts[] = {recorder->id,     recorder->command, recorder->directory,
                     recorder->output, recorder->errors,  recorder->files};
    for (size_t i = 0; i < PIN_COUNT(texts); i++)
        free(texts[i]);
    free(recorder);
}
