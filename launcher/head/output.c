#include "launcher/head/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/timed_io.h"
#include "launcher/util/tty.h"

/* At its usual size, writer and reader of a pipe would take turns. */
static void widen_pipe(struct sink *sink)
{
    enum { USUAL_SIZE = 64 << 10, WIDE_SIZE = 512 << 10 };
    if (!sink->widened && evbuffer_get_length(sink->queue) > USUAL_SIZE) {
        int fd = event_get_fd(sink->writable);
        if (fcntl(fd, F_GETPIPE_SZ) == USUAL_SIZE)
            fcntl(fd, F_SETPIPE_SZ, WIDE_SIZE);
        sink->widened = true;
    }
}

static void on_writable(void *context)
{
    struct sink *sink = context;
    widen_pipe(sink);
    ssize_t written = sink->problem ? 0 : timed_write(event_get_fd(sink->writable), sink->queue);
    if (written < 0 && errno != EINTR && errno != EAGAIN)
        sink->problem = errno;
    sink->is_unchecked |= written > 0;
    if (sink->problem) {
        sink->has_lost_output |= sink->has_job_output;
        evbuffer_drain(sink->queue, SIZE_MAX);
    }
    sink->has_job_output &= evbuffer_get_length(sink->queue) > 0;
    if (evbuffer_get_length(sink->queue) > 0)
        event_add(sink->writable, NULL);
    else
        event_active(sink->output->changed, EV_TIMEOUT, 0);
}

static struct sink *add_sink(struct output *output, struct event_base *base, int fd)
{
    struct sink *sink = &output->sinks[output->nsinks++];
    *sink = (struct sink){.output = output,
                          .is_terminal = isatty(fd),
                          .queue = must(evbuffer_new()),
                          .writable = watch_once(base, fd, EV_WRITE, on_writable, sink)};
    return sink;
}

void output_init(struct output *output, struct event_base *base, struct event *changed)
{
    struct stat out, err;
    bool one_file = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                    out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    *output = (struct output){.changed = changed, .errors = &output->sinks[one_file ? 0 : 1]};
    add_sink(output, base, STDOUT_FILENO);
    add_sink(output, base, STDERR_FILENO);
}

void output_use_terminal(struct output *output, int fd)
{
    if (tty_is_controlling(STDOUT_FILENO))
        output->terminal = &output->sinks[0];
    else if (tty_is_controlling(STDERR_FILENO))
        output->terminal = output->errors;
    else
        output->terminal = add_sink(output, event_get_base(output->changed), fd);
}

void output_clear(struct output *output)
{
    for (size_t i = 0; i < output->nsinks; i++) {
        evbuffer_free(output->sinks[i].queue);
        event_drop(&output->sinks[i].writable);
    }
    strings_clear(&output->warned);
}

size_t output_queued(const struct output *output)
{
    size_t queued = 0;
    for (size_t i = 0; i < output->nsinks; i++)
        queued += evbuffer_get_length(output->sinks[i].queue);
    return queued;
}

int output_failure(const struct output *output)
{
    for (const struct sink *sink = output->sinks; sink < output->sinks + output->nsinks; sink++) {
        if (sink->has_lost_output && !(sink->is_terminal && sink->problem == EIO))
            return sink->problem;
    }
    return 0;
}

void output_check(struct output *output)
{
    for (struct sink *sink = output->sinks; sink < output->sinks + output->nsinks; sink++) {
        if (sink->is_unchecked && !sink->problem &&
            pin_check_writes(event_get_fd(sink->writable)) < 0) {
            sink->problem = errno;
            sink->has_lost_output = true;
            event_active(output->changed, EV_TIMEOUT, 0);
        }
        sink->is_unchecked = false;
    }
}

static void enqueue(struct sink *sink, struct evbuffer *bytes)
{
    size_t length = evbuffer_get_length(bytes);
    if (length == 0)
        return;
    sink->mid_line = buffer_bytes(bytes)[length - 1] != '\n';
    buffer_move(sink->queue, bytes);
    event_add(sink->writable, NULL);
}

static bool read_lent_settings(const struct sink *sink, struct termios *settings)
{
    return sink->output->terminal && sink->is_terminal &&
           tcgetattr(event_get_fd(sink->writable), settings) == 0;
}

/* In a raw terminal, each line would start where the one before it has ended. */
static bool needs_carriage_returns(const struct sink *sink)
{
    struct termios settings;
    return read_lent_settings(sink, &settings) &&
           (settings.c_oflag & (OPOST | ONLCR)) != (OPOST | ONLCR);
}

static void add_carriage_returns(struct evbuffer *bytes)
{
    struct evbuffer *lines = must(evbuffer_new());
    for (ssize_t length; (length = evbuffer_search(bytes, "\n", 1, NULL).pos) >= 0;) {
        evbuffer_remove_buffer(bytes, lines, (size_t)length);
        evbuffer_drain(bytes, 1);
        evbuffer_add(lines, "\r\n", 2);
    }
    evbuffer_prepend_buffer(bytes, lines);
    evbuffer_free(lines);
}

static void enqueue_lines(struct sink *sink, struct evbuffer *bytes)
{
    if (needs_carriage_returns(sink))
        add_carriage_returns(bytes);
    enqueue(sink, bytes);
}

void output_add(struct output *output, int fd, struct evbuffer *bytes)
{
    struct sink *sink = fd == STDERR_FILENO ? output->errors : &output->sinks[0];
    sink->has_job_output |= evbuffer_get_length(bytes) > 0;
    enqueue_lines(sink, bytes);
}

void output_add_screen(struct output *output, const char *bytes, size_t length)
{
    if (!output->terminal)
        return;
    struct evbuffer *buffer = must(evbuffer_new());
    evbuffer_add(buffer, bytes, length);
    enqueue(output->terminal, buffer);
    evbuffer_free(buffer);
}

void output_add_remark(struct output *output, const char *bytes, size_t length)
{
    struct evbuffer *buffer = must(evbuffer_new());
    evbuffer_add(buffer, bytes, length);
    enqueue_lines(output->errors, buffer);
    evbuffer_free(buffer);
}

static bool takes_single_keys(const struct sink *sink)
{
    struct termios settings;
    return read_lent_settings(sink, &settings) && !(settings.c_lflag & ICANON);
}

void output_say(struct output *output, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *line =
        xformat("%spinrun: %s\n", output->errors->mid_line ? "\n" : "", pin_make_printable(text));
    output->spoke_over_editor |= takes_single_keys(output->errors);
    output_add_remark(output, line, strlen(line));
    free(line);
}

void output_abandon(struct output *output)
{
    if (output->sinks[0].has_job_output)
        output_say(output, "dropped %s of the job's output, which nobody has read",
                   pin_size_text((int64_t)evbuffer_get_length(output->sinks[0].queue)).text);
    on_writable(output->errors);
}

bool output_is_first(struct output *output, const char *kind)
{
    for (size_t i = 0; i < output->warned.count; i++) {
        if (strcmp(output->warned.items[i], kind) == 0)
            return false;
    }
    strings_add(&output->warned, kind);
    return true;
}
