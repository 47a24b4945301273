#include "launcher/sweep/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/sweep/values.h"
#include "launcher/util/line_reader.h"
#include "launcher/util/value.h"

#define FORMAT "pin-sweep-log"

enum { VERSION = 1, SUCCEEDED = 1, LOGGED = 2, MAX_LINE = 64 << 20 };

/* Tabs part the columns of a value, and line breaks the commands of a script. */
static json_object *printable(const char *text)
{
    char *copy = pin_make_printable(xstrdup(text));
    for (const char *at = text; (at = strpbrk(at, "\t\n")); at++)
        copy[at - text] = *at;
    json_object *json = pin_json_text(copy);
    free(copy);
    return json;
}

/* Four bytes a task: a hash of as much of its value as the log preserves, and two flags. */
static uint32_t mark_of(const char *value)
{
    char *shown = pin_make_printable(xstrdup(value));
    uint32_t hash = 5381;
    for (const char *at = shown; *at; at++)
        hash = (hash + (unsigned char)*at) * 2654435761U ^ hash >> 15;
    free(shown);
    return hash << 2 | LOGGED;
}

/* Only a hash, since a variable may hold a secret. */
static uint32_t mark_of_settings(const struct job *job)
{
    uint32_t mark = 0;
    for (const struct segment *each = job->segments; each < job->segments + job->nsegments;
         each++) {
        mark = mark * 31 + mark_of(each->directory ?: "");
        for (size_t i = 0; i < each->settings.count; i++)
            mark += mark_of(each->settings.items[i]);
    }
    return mark;
}

static json_object *heading_for(const struct job *job)
{
    json_object *segments = json_object_new_array();
    for (size_t i = 0; i < job->nsegments; i++) {
        json_object *words = json_object_new_array();
        for (char **word = job->segments[i].argv.items; *word; word++)
            pin_json_append(&words, printable(*word));
        pin_json_append(&segments, words);
    }
    char *here = getcwd(NULL, 0);
    json_object *directory = printable(here ?: "");
    free(here);
    return must(PIN_OBJECT({"format", pin_json_text(FORMAT)}, {"version", pin_json_int(VERSION)},
                           {"sweep", printable(job->sweep.values)}, {"commands", segments},
                           {"settings", pin_json_int(mark_of_settings(job))},
                           {"directory", directory}));
}

static int refuse_as_foreign(const struct log *log, struct pin_error *err)
{
    return refuse(err, "%.200s is not the log of a sweep; name another file", log->path);
}

static int check_heading(const struct log *log, json_object *heading, struct pin_error *err)
{
    json_object *commands = pin_get(heading, "commands");
    int64_t version = pin_get_int(heading, "version", INT64_MAX, NULL);
    if (strcmp(pin_get_text(heading, "format", NULL), FORMAT) != 0 || version == 0)
        return refuse_as_foreign(log, err);
    if (version != VERSION)
        return refuse(err, "%.200s was written by a later release of Pin; resume it with that",
                      log->path);
    if (!json_object_equal(commands, pin_get(log->heading, "commands")))
        return refuse(err,
                      "%.100s is the log of another command, %.100s; run that, or name another log",
                      log->path, pin_json_line(commands) ?: "");
    /* No refusal, since that may be just what mends the tasks that failed. */
    json_object *settings = pin_get(heading, "settings");
    if (settings && !json_object_equal(settings, pin_get(log->heading, "settings")))
        fprintf(stderr,
                "pinrun: warning: %s was begun with other variables or another -wdir; to run "
                "every task with these, name another log\n",
                log->path);
    json_object *directory = pin_get(heading, "directory");
    if (directory && !json_object_equal(directory, pin_get(log->heading, "directory")))
        fprintf(stderr,
                "pinrun: warning: %s was begun in another directory, %s; to run every task "
                "from this one, name another log\n",
                log->path, pin_json_line(directory) ?: "");
    return 0;
}

/* Not by realloc(): the marks of tasks that the log skips are never touched, and so cost nothing.
 */
static void make_room(struct log *log, size_t nmarks)
{
    uint32_t *marks = xcalloc(nmarks, sizeof *marks);
    if (log->marks)
        memcpy(marks, log->marks, log->nmarks * sizeof *marks);
    free(log->marks);
    log->marks = marks;
    log->nmarks = nmarks;
}

static int note_record(struct log *log, json_object *record, size_t line, struct pin_error *err)
{
    size_t number = (size_t)pin_get_int(record, "task", VALUES_MOST, NULL);
    json_object *status = pin_get(record, "status");
    if (record && !pin_get(record, "task")) /* a later release's other kind of line */
        return 0;
    if (number == 0 || !json_object_is_type(status, json_type_int))
        return refuse(err, "%.200s:%zu: this is not the record of a task; delete the line",
                      log->path, line);
    if (number > log->nmarks)
        make_room(log, MIN(2 * number, VALUES_MOST));
    log->marks[number - 1] = mark_of(pin_get_text(record, "value", NULL)) |
                             (json_object_get_int(status) == 0 ? SUCCEEDED : 0);
    return 0;
}

static int take_line(struct log *log, const struct line_reader *reader, const char *line,
                     struct pin_error *err)
{
    static const char start[] = "{\"format\":\"" FORMAT;
    size_t length = reader->length;
    bool is_heading = reader->number == 1;
    json_object *json = pin_json_parse(line, length, NULL);
    if (reader->is_unended && !json) { /* the run was killed there */
        bool is_ours = memcmp(line, start, MIN(length, strlen(start))) == 0;
        return !is_heading || is_ours ? 0 : refuse_as_foreign(log, err);
    }
    log->whole = reader->taken;
    log->unended = reader->is_unended;
    if (!is_heading && strspn(line, " \t") == length)
        return 0;
    int result =
        is_heading ? check_heading(log, json, err) : note_record(log, json, reader->number, err);
    json_object_put(json);
    return result;
}

static int read_earlier(struct log *log, struct pin_error *err)
{
    struct line_reader reader = {.fd = fileno(log->file), .longest = MAX_LINE};
    char *line;
    int result = 0;
    for (enum line_result next;
         result == 0 && (next = line_reader_next(&reader, &line)) != LINE_END;) {
        if (next == LINE_READY)
            result = take_line(log, &reader, line, err);
        else if (next == LINE_TOO_LONG)
            result = refuse(err,
                            "%.200s:%zu: the line is longer than %d MiB, so this is not the log of "
                            "a sweep; name another file",
                            log->path, reader.number, MAX_LINE >> 20);
        else if (line_reader_fill(&reader, read) < 0)
            result = pin_fail_errno(err, "cannot read %.200s", log->path);
    }
    free(reader.bytes);
    return result;
}

static int peek(struct log *log, struct pin_error *err)
{
    if (!(log->file = fopen(log->path, "re")))
        return errno == ENOENT ? 0 : pin_fail_errno(err, "cannot read %.200s", log->path);
    int result = read_earlier(log, err);
    fclose(log->file);
    log->file = NULL;
    return result;
}

int log_open(struct log *log, const struct job *job, struct pin_error *err)
{
    *log = (struct log){.path = job->sweep.log};
    if (!log->path)
        return 0;
    log->heading = heading_for(job);
    log->pending = must(evbuffer_new());
    if (job->dry_run)
        return job->sweep.resume ? peek(log, err) : 0;
    struct stat info;
    if (!(log->file = fopen(log->path, job->sweep.resume ? "a+e" : "ae")) ||
        fstat(fileno(log->file), &info) < 0)
        return pin_fail_errno(err, "cannot write the log %.200s", log->path);
    if (!S_ISREG(info.st_mode))
        return job->sweep.resume
                   ? refuse(err, "%.200s is no file, so it cannot be resumed; drop --resume",
                            log->path)
                   : 0;
    /* Unlike flock(), this ends with the head, whatever it has forked. Not every server has it. */
    if (lockf(fileno(log->file), F_TLOCK, 0) < 0 && (errno == EAGAIN || errno == EACCES))
        return refuse(err, "another sweep is writing %.200s; let it end, or name another log",
                      log->path);
    if (info.st_size > 0 && !job->sweep.resume)
        return refuse(err,
                      "%.200s is not empty; add --resume to go on with the sweep that it records, "
                      "or remove it",
                      log->path);
    return job->sweep.resume ? read_earlier(log, err) : 0;
}

void log_close(struct log *log)
{
    if (log->file)
        fclose(log->file);
    if (log->pending)
        evbuffer_free(log->pending);
    json_object_put(log->heading);
    free(log->marks);
}

static void append(struct log *log, json_object *json)
{
    if (evbuffer_add_printf(log->pending, "%s\n", (char *)must((char *)pin_json_line(json))) < 0)
        must(NULL);
}

bool log_has_pending(const struct log *log)
{
    return log->file && evbuffer_get_length(log->pending) > 0;
}

int log_flush(struct log *log, struct pin_error *err)
{
    while (log_has_pending(log)) {
        if (evbuffer_write(log->pending, fileno(log->file)) >= 0 || errno == EINTR)
            continue;
        pin_fail_errno(err, "cannot write the log %.200s", log->path);
        fclose(log->file); /* nothing may follow half a line */
        log->file = NULL;
        return -1;
    }
    return 0;
}

int log_finish(struct log *log, struct pin_error *err)
{
    if (log_flush(log, err) < 0)
        return -1;
    FILE *file = log->file;
    log->file = NULL;
    return file && fclose(file) != 0 ? pin_fail_errno(err, "cannot write the log %.200s", log->path)
                                     : 0;
}

int log_begin(struct log *log, struct pin_error *err)
{
    if (!log->file)
        return 0;
    if (ftruncate(fileno(log->file), log->whole) < 0 && errno != EINVAL) /* it is a pipe */
        return pin_fail_errno(err, "cannot write the log %.200s", log->path);
    if (log->whole == 0)
        append(log, log->heading);
    if (log->unended)
        evbuffer_add(log->pending, "\n", 1);
    return log_flush(log, err);
}

int log_look_up(const struct log *log, const struct task *task, struct pin_error *err)
{
    uint32_t mark = task->number <= log->nmarks ? log->marks[task->number - 1] : 0;
    if (mark && (mark & ~(uint32_t)SUCCEEDED) != mark_of(task->value))
        return refuse(err,
                      "value %zu is '%.40s', but was another when %.80s was written; give the same "
                      "values in the same order, with new ones at the end, or name another log",
                      task->number, task->value, log->path);
    return (mark & SUCCEEDED) != 0;
}

static json_object *seconds(int64_t milliseconds)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRId64 ".%03" PRId64, milliseconds / 1000, milliseconds % 1000);
    return json_object_new_double_s((double)milliseconds / 1000, text);
}

void log_add(struct log *log, const struct task *task, const char *host, const char *cpus,
             const struct outcome *outcome)
{
    if (!log->file)
        return;
    json_object *record = PIN_OBJECT(
        {"task", pin_json_int(task->number)}, {"value", printable(task->value)},
        {"host", pin_json_text(host)}, {"cpus", pin_json_text(cpus)},
        {"start", seconds(outcome->start)}, {"seconds", seconds(outcome->milliseconds)},
        {"status", pin_json_int(outcome->status)}, {"signal", pin_json_int(outcome->signal)});
    append(log, record);
    json_object_put(record);
}
