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
    while (copied >= 0 && (copied = sendfile(copy, values->reader.fd, NULL, INT32_MAX / 2)) > 0)
        continue;
    if (copied < 0)
        pin_fail_errno(err, "cannot copy the values to %.200s (TMPDIR chooses the folder)", path);
    free(path);
    close(values->reader.fd);
    values->reader.fd = copy;
    values->origin = 0;
    return copied < 0 ? -1 : (int)lseek(copy, 0, SEEK_SET);
}

int values_open(struct values *values, const char *source, struct pin_error *err)
{
    *values = (struct values){.name = source, .reader = {.fd = -1, .longest = VALUES_LONGEST}};
    if (*source != '@')
        return open_range(values, source, err);
    bool is_stdin = strcmp(source, "@-") == 0;
    values->name = is_stdin ? "standard input" : source + 1;
    values->reader.fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                 : open(values->name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat info;
    if (values->reader.fd < 0 || fstat(values->reader.fd, &info) < 0)
        return pin_fail_errno(err, "cannot read the values in '%.200s'", values->name);
    values->origin =
        S_ISREG(info.st_mode) || S_ISDIR(info.st_mode) ? lseek(values->reader.fd, 0, SEEK_CUR) : -1;
    bool is_huge = S_ISREG(info.st_mode) && info.st_size > 2 * (off_t)VALUES_MOST;
    if (is_huge && has_too_many_lines(values->reader.fd, values->origin))
        return refuse_count(values, err);
    return S_ISREG(info.st_mode) && info.st_size > 0 ? take_copy(values, err) : 0;
}

void values_close(struct values *values)
{
    pin_close(&values->reader.fd);
    free(values->reader.bytes);
}

int values_read(struct values *values, struct pin_error *err)
{
    if (line_reader_fill(&values->reader, timed_read) < 0 && errno != EINTR && errno != EAGAIN)
        return pin_fail_errno(err, "cannot read the values in '%.200s'", values->name);
    if (values->reader.has_nul)
        return refuse(
            err, "%.200s is not plain text with a value a line; if it is UTF-16, save it as UTF-8",
            values->name);
    return 0;
}

static enum values_result next_of_list(struct values *values, char **value, struct pin_error *err)
{
    for (char *line; !*value;) {
        enum line_result result = line_reader_next(&values->reader, &line);
        if (result == LINE_READY) {
            *value = xstrdup_unless_empty(trim(line));
        } else if (result == LINE_END) {
            return VALUES_END;
        } else if (result == LINE_TOO_LONG) {
            return refuse(err,
                          "%.200s:%zu: the line is longer than %d KiB, the most for a value; put "
                          "one on each line",
                          values->name, values->reader.number, VALUES_LONGEST >> 10);
        } else if (!values_can_rewind(values)) {
            return VALUES_PENDING;
        } else if (values_read(values, err) < 0) {
            return VALUES_FAILED;
        }
    }
    return VALUES_NEXT;
}

enum values_result values_next(struct values *values, struct task *task, struct pin_error *err)
{
    *task = (struct task){0};
    enum values_result result = VALUES_NEXT;
    if (values->reader.fd >= 0)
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
    if (values->reader.fd >= 0)
        lseek(values->reader.fd, values->origin, SEEK_SET);
    free(values->reader.bytes);
    values->reader = (struct line_reader){.fd = values->reader.fd, .longest = VALUES_LONGEST};
    values->count = 0;
}
