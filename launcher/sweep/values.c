#include "launcher/sweep/values.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/timed_io.h"
#include "launcher/util/value.h"

/* Leading zeros ask for padding, as in the shell's {01..10}. */
static bool scan_bound(const char **at, int64_t *bound, int *width)
{
    const char *start = *at, *digits = *at += **at == '-';
    size_t number;
    if (!scan_number(at, INT64_MAX / 2, &number))
        return false;
    *bound = digits > start ? -(int64_t)number : (int64_t)number;
    if (*digits == '0' && *at > digits + 1)
        *width = MAX(*width, (int)(*at - start));
    return true;
}

static int open_range(struct values *values, const char *at, struct pin_error *err)
{
    int64_t last;
    size_t step = 1;
    bool well_formed =
        scan_bound(&at, &values->first, &values->width) && (at = after_prefix(at, "..")) &&
        scan_bound(&at, &last, &values->width) &&
        (!*at || ((at = after_prefix(at, "..")) && scan_number(&at, INT64_MAX, &step) && !*at));
    if (!well_formed || step == 0)
        return refuse(err,
                      "--sweep '%.80s': write whole numbers as A..B or A..B..STEP with a STEP "
                      "above 0, or @FILE for a "
                      "value a line, or @- to read them from a pipe",
                      values->name);
    values->step = last < values->first ? -(int64_t)step : (int64_t)step;
    values->length = (size_t)((last - values->first) / values->step) + 1;
    if (values->length > VALUES_MOST)
        return refuse(err, "--sweep %.80s has over %d values, the most for one sweep; split it",
                      values->name, VALUES_MOST);
    return 0;
}

static int refuse_count(const struct values *values, struct pin_error *err)
{
    return refuse(err, "%.200s has over %d values, the most for one sweep; split it", values->name,
                  VALUES_MOST);
}

/* Finding that out value by value would take a good part of a minute. */
static bool has_too_many_lines(int fd, off_t from)
{
    static unsigned char chunk[1 << 16];
    size_t count = 0;
    bool blank = true;
    for (ssize_t got;
         count <= VALUES_MOST && (got = pread(fd, chunk, sizeof chunk, from)) > 0 && *chunk;
         from += got) {
        for (ssize_t i = 0; i < got; i++) {
            count += blank & (chunk[i] > ' ');
            blank = (chunk[i] == '\n') | (chunk[i] == '\r') | (blank & (chunk[i] <= ' '));
        }
    }
    return count > VALUES_MOST;
}

/* A sweep can run for days, and its list be rewritten for the next one meanwhile. */
static int take_copy(struct values *values, struct pin_error *err)
{
    const char *folder = getenv("TMPDIR") ?: "";
    char *path =
        xformat("%s/pin-values-XXXXXX", access(folder, W_OK | X_OK) == 0 ? folder : "/tmp");
    int copy = mkostemp(path, O_CLOEXEC);
    ssize_t copied = copy < 0 ? -1 : unlink(path);
    while (copied >= 0 && (copied = sendfile(copy, values->fd, NULL, INT32_MAX / 2)) > 0)
        continue;
    if (copied < 0)
        pin_fail_errno(err, "cannot copy the values to %.200s (TMPDIR chooses the folder)", path);
    free(path);
    close(values->fd);
    values->fd = copy;
    values->origin = 0;
    return copied < 0 ? -1 : (int)lseek(copy, 0, SEEK_SET);
}

int values_open(struct values *values, const char *source, struct pin_error *err)
{
    *values = (struct values){.name = source, .fd = -1, .text = must(evbuffer_new())};
    if (*source != '@')
        return open_range(values, source, err);
    bool is_stdin = strcmp(source, "@-") == 0;
    values->name = is_stdin ? "standard input" : source + 1;
    values->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(values->name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat info;
    if (values->fd < 0 || fstat(values->fd, &info) < 0)
        return pin_fail_errno(err, "cannot read the values in '%.200s'", values->name);
    values->origin =
        S_ISREG(info.st_mode) || S_ISDIR(info.st_mode) ? lseek(values->fd, 0, SEEK_CUR) : -1;
    bool is_huge = S_ISREG(info.st_mode) && info.st_size > 2 * (off_t)VALUES_MOST;
    if (is_huge && has_too_many_lines(values->fd, values->origin))
        return refuse_count(values, err);
    return S_ISREG(info.st_mode) && info.st_size > 0 ? take_copy(values, err) : 0;
}

void values_close(struct values *values)
{
    pin_close(&values->fd);
    evbuffer_free(values->text);
}

int values_read(struct values *values, struct pin_error *err)
{
    static char chunk[1 << 16];
    ssize_t got = timed_read(values->fd, chunk, sizeof chunk);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN
                   ? 0
                   : pin_fail_errno(err, "cannot read the values in '%.200s'", values->name);
    if (memchr(chunk, '\0', (size_t)got))
        return refuse(
            err, "%.200s is not plain text with a value a line; if it is UTF-16, save it as UTF-8",
            values->name);
    size_t length = 0;
    for (ssize_t i = 0; i < got; i++) { /* CRLF and CR become LF */
        char byte = chunk[i];
        if (byte != '\n' || !values->after_cr)
            chunk[length++] = (char)(byte == '\r' ? '\n' : byte);
        values->after_cr = byte == '\r';
    }
    if (got == 0)
        chunk[length++] = '\n';
    values->at_end = got == 0;
    return evbuffer_add(values->text, chunk, length) < 0 ? pin_fail_memory(err) : 0;
}

static enum values_result next_line(struct values *values, char **line, struct pin_error *err)
{
    size_t length;
    while (!(*line = evbuffer_readln(values->text, &length, EVBUFFER_EOL_LF)) &&
           (length = evbuffer_get_length(values->text)) <= VALUES_LONGEST) {
        if (values->at_end || !values_can_rewind(values))
            return values->at_end ? VALUES_END : VALUES_DRY;
        if (values_read(values, err) < 0)
            return VALUES_FAILED;
    }
    values->line++;
    if (length <= VALUES_LONGEST)
        return VALUES_NEXT;
    return refuse(
        err,
        "%.200s:%zu: the line is longer than %d KiB, the most for a value; put one on each line",
        values->name, values->line, VALUES_LONGEST >> 10);
}

static enum values_result next_of_list(struct values *values, char **value, struct pin_error *err)
{
    enum values_result result = VALUES_NEXT;
    while (result == VALUES_NEXT && !*value) {
        char *line;
        if ((result = next_line(values, &line, err)) == VALUES_NEXT && line) {
            /* Files joined with cat have a byte-order mark in the middle too. */
            const char *text = trim(line + pin_bom_length(line, strlen(line)));
            *value = *text ? xstrdup(text) : NULL;
        }
        free(line);
    }
    return result;
}

enum values_result values_next(struct values *values, struct task *task, struct pin_error *err)
{
    *task = (struct task){0};
    enum values_result result = VALUES_NEXT;
    if (values->fd >= 0)
        result = next_of_list(values, &task->value, err);
    else if (values->count == values->length)
        result = VALUES_END;
    else
        task->value = xformat("%0*" PRId64, values->width,
                              values->first + (int64_t)values->count * values->step);
    if (result != VALUES_NEXT)
        return result;
    if ((task->number = ++values->count) <= VALUES_MOST)
        return VALUES_NEXT;
    task_clear(task);
    return refuse_count(values, err);
}

bool values_can_rewind(const struct values *values)
{
    return values->origin >= 0;
}

void values_rewind(struct values *values)
{
    if (values->fd >= 0)
        lseek(values->fd, values->origin, SEEK_SET);
    evbuffer_drain(values->text, SIZE_MAX);
    values->count = values->line = 0;
    values->at_end = values->after_cr = false;
}
