#include "launcher/agent/io/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "launcher/util/proctree.h"
#include "launcher/util/tail.h"
#include "launcher/util/tty.h"

enum {
    MAX_LINE = 4 << 20,        /* a longer one is passed on in pieces */
    MAX_UNFINISHED = 32 << 20, /* of all lines; beyond it, so is any that is longer than a chunk */
    MAX_CATCH_UP = 1 << 20,    /* the most that a pipe can be made to hold */
    CHUNK = 64 << 10,
    ROUND = 1 << 20, /* is divided among the outputs, so that none waits long for its turn */
    BLOCK = 1 << 10, /* a program that buffers its output writes a multiple of this */
    PROMPT_MS = 75,  /* an unfinished line that is this old may be a prompt */
    LAST_PROMPT_MS = 1000,
};

/* With a pipe of the usual size, a busy writer and the agent would wake each other all the time. A
 * user's pipes have a quota, so only some are widened. */
enum { WIDE_PIPE = 256 << 10, WIDE_AFTER = 4 << 20, MOST_WIDE_PIPES = 16 };

struct output {
    struct streams *streams;
    enum frame_type type;
    int rank;
    const pid_t *reader; /* the rank's process if it reads stdin, or NULL */
    struct event *readable;
    struct evbuffer *unfinished;
    struct tail tail;
    size_t nread;
    bool is_pty, is_wide;
    bool ends_block; /* that line was cut where a buffer was full, so its writer means no prompt */
    bool redraws;    /* that line has a carriage return, as a progress bar has */
    struct event *prompt;
    int64_t prompt_ms;
    bool is_queued;
    TAILQ_ENTRY(output) queue;
};

struct input {
    struct streams *streams;
    struct event *writable;
    size_t written; /* of the present piece */
};

struct streams {
    struct event_base *base;
    const struct jobspec *jobspec;
    const struct uplink *up;
    struct event *closed;

    struct output *outputs; /* two a rank, and last the screen of a rank's terminal */
    size_t noutputs, nopen, nwide;
    int64_t credit;
    TAILQ_HEAD(, output) queue; /* of those that have bytes, while there is no credit */
    size_t unfinished;          /* bytes, of all outputs */
    bool shows_prompts;         /* any unfinished line is taken for one */
    const pid_t *pids;

    struct input *inputs;
    size_t ninputs, nbehind;
    struct evbuffer *piece;
};

/* Sends the unfinished line, and these bytes after it. */
static void pass_on(struct output *output, const char *more, size_t nmore)
{
    struct streams *streams = output->streams;
    size_t length = evbuffer_get_length(output->unfinished) + nmore;
    if (length == 0)
        return;
    streams->unfinished -= length - nmore;
    uplink_send_joined(streams->up, output->type, (size_t)output->rank, output->unfinished, more,
                       nmore);
    event_del(output->prompt);
    streams->credit -= (int64_t)length;
}

static void dequeue(struct output *output)
{
    if (output->is_queued)
        TAILQ_REMOVE(&output->streams->queue, output, queue);
    output->is_queued = false;
}

static void close_output(struct output *output)
{
    pass_on(output, NULL, 0);
    dequeue(output);
    output->streams->nwide -= output->is_wide;
    event_close(&output->readable);
    event_drop(&output->prompt);
    evbuffer_free(output->unfinished);
    if (--output->streams->nopen == 0)
        event_active(output->streams->closed, EV_TIMEOUT, 0);
}

static bool shows_unfinished(const struct output *output)
{
    return (output->streams->shows_prompts && !output->ends_block) || output->redraws;
}

static void keep_unfinished(struct output *output, const char *bytes, size_t length)
{
    struct streams *streams = output->streams;
    if (evbuffer_add(output->unfinished, bytes, length) < 0)
        must(NULL);
    streams->unfinished += length;
    size_t most = streams->unfinished < MAX_UNFINISHED ? MAX_LINE : CHUNK;
    if (evbuffer_get_length(output->unfinished) >= most)
        pass_on(output, NULL, 0);
    else if ((shows_unfinished(output) || output->reader) &&
             !event_pending(output->prompt, EV_TIMEOUT, NULL))
        timer_start(output->prompt, output->prompt_ms = PROMPT_MS);
}

static void widen_if_busy(struct output *output, size_t got)
{
    bool was_busy = output->nread >= WIDE_AFTER;
    output->nread += got;
    if (was_busy || output->nread < WIDE_AFTER || output->streams->nwide == MOST_WIDE_PIPES)
        return;
    int fd = event_get_fd(output->readable);
    output->is_wide = fcntl(fd, F_GETPIPE_SZ) < WIDE_PIPE && fcntl(fd, F_SETPIPE_SZ, WIDE_PIPE) > 0;
    output->streams->nwide += output->is_wide;
}

/* The bytes to read at once. They may be many while nobody has to wait for credit. */
static size_t turn_of(const struct output *output)
{
    const struct streams *streams = output->streams;
    if (output->is_wide && streams->credit >= WIDE_PIPE)
        return WIDE_PIPE;
    return MIN(BLOCK * howmany(ROUND / BLOCK, streams->nopen), CHUNK);
}

/* Returns how many bytes came. */
static size_t read_output(struct output *output)
{
    static char chunk[WIDE_PIPE];
    if (!output->readable)
        return 0;
    ssize_t got = read(event_get_fd(output->readable), chunk, turn_of(output));
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN) /* a pty ends with EIO */
            close_output(output);
        return 0;
    }
    widen_if_busy(output, (size_t)got);
    tail_add(&output->tail, chunk, (size_t)got);
    if (output->type == FRAME_SCREEN) {
        pass_on(output, chunk, (size_t)got);
        return (size_t)got;
    }
    const char *newline = memrchr(chunk, '\n', (size_t)got);
    size_t whole = newline ? (size_t)(newline + 1 - chunk) : 0, rest = (size_t)got - whole;
    if (newline) {
        pass_on(output, chunk, whole);
        output->redraws = false;
    }
    if (rest > 0) {
        output->ends_block = !output->is_pty && got % BLOCK == 0;
        /* There, a last CR is more likely the first half of CRLF. */
        output->redraws |= memchr(chunk + whole, '\r', rest - output->ends_block) != NULL;
        keep_unfinished(output, chunk + whole, rest);
    }
    return (size_t)got;
}

static void on_output(void *context)
{
    struct output *output = context;
    if (output->streams->credit > 0) {
        read_output(output);
        return;
    }
    event_del(output->readable);
    output->is_queued = true;
    TAILQ_INSERT_TAIL(&output->streams->queue, output, queue);
}

static bool asks_for_input(const struct output *output)
{
    return output->reader && *output->reader > 0 && proctree_waits_for_input(*output->reader);
}

static void on_prompt(void *context)
{
    struct output *output = context;
    /* The line's end may only be held up, by a slow reader or by this process. */
    if (output->streams->credit <= 0 || !(shows_unfinished(output) || asks_for_input(output))) {
        output->prompt_ms = MIN(2 * output->prompt_ms, LAST_PROMPT_MS);
        if (shows_unfinished(output) || output->reader)
            timer_start(output->prompt, output->prompt_ms);
        return;
    }
    size_t before = evbuffer_get_length(output->unfinished), got = read_output(output);
    if (output->readable && evbuffer_get_length(output->unfinished) == before + got)
        pass_on(output, NULL, 0);
}

static void drain(struct output *output)
{
    for (size_t total = 0, got; total < MAX_CATCH_UP && (got = read_output(output)) > 0;)
        total += got;
}

static int open_pty(const struct jobspec *jobspec, int ends[2])
{
    if (tty_open_pty(ends) < 0)
        return -1;
    struct termios raw = {0};
    tcgetattr(ends[0], &raw);
    cfmakeraw(&raw); /* bytes unchanged */
    tcsetattr(ends[0], TCSANOW, &raw);
    ioctl(ends[0], TIOCSWINSZ,
          &(struct winsize){.ws_row = jobspec->rows, .ws_col = jobspec->columns});
    return 0;
}

static void watch_output(struct streams *streams, struct output *output, int fd)
{
    output->unfinished = must(evbuffer_new());
    output->readable = watch_new(streams->base, fd, EV_READ, on_output, output);
    output->prompt = timer_new(streams->base, on_prompt, output);
    event_add(output->readable, NULL);
    streams->nopen++;
}

/* Returns the rank's end. A machine has only so many ptys, and a pipe will do after that. */
static int open_output(struct streams *streams, struct output *output, bool pty)
{
    int ends[2];
    if (!(pty && open_pty(streams->jobspec, ends) == 0) && pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    watch_output(streams, output, ends[0]);
    return ends[1];
}

static struct output *screen_of(struct streams *streams)
{
    return &streams->outputs[streams->noutputs - 1];
}

static void acknowledge_input(struct streams *streams)
{
    bool wanted = false;
    for (size_t i = 0; i < streams->ninputs; i++)
        wanted |= streams->inputs[i].writable != NULL;
    uplink_send(streams->up, FRAME_INPUT_TAKEN, wanted, NULL);
}

static void on_input_room(void *context)
{
    struct input *input = context;
    struct streams *streams = input->streams;
    size_t length = evbuffer_get_length(streams->piece);
    ssize_t sent = write(event_get_fd(input->writable),
                         buffer_bytes(streams->piece) + input->written, length - input->written);
    if (sent < 0 && errno != EAGAIN)
        event_close(&input->writable);
    else if ((input->written += (size_t)MAX(sent, 0)) < length)
        return;
    else
        event_del(input->writable);
    if (--streams->nbehind == 0)
        acknowledge_input(streams);
}

static bool reads_input(const struct streams *streams, int rank)
{
    int reader = streams->jobspec->job.stdin_rank;
    return reader == rank || reader == STDIN_ALL;
}

static int open_input(struct streams *streams, int rank)
{
    int ends[2];
    if (!reads_input(streams, rank))
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    struct input *input = &streams->inputs[streams->ninputs++];
    input->streams = streams;
    input->writable = watch_new(streams->base, ends[1], EV_WRITE, on_input_room, input);
    return ends[0];
}

struct streams *streams_create(struct event_base *base, const struct jobspec *jobspec,
                               const pid_t pids[], size_t nranks, bool shows_prompts,
                               const struct uplink *up, struct event *closed)
{
    struct streams *streams = xcalloc(1, sizeof *streams);

    *streams = (struct streams){.base = base,
                                .jobspec = jobspec,
                                .up = up,
                                .closed = closed,
                                .outputs = xcalloc(2 * nranks + 1, sizeof *streams->outputs),
                                .noutputs = 2 * nranks + 1,
                                .credit = OUTPUT_WINDOW,

                                .shows_prompts = shows_prompts,
                                .pids = pids,
                                .inputs = xcalloc(nranks, sizeof *streams->inputs),
                                .piece = must(evbuffer_new())};
    TAILQ_INIT(&streams->queue);
    return streams;
}

int streams_open(struct streams *streams, size_t local_rank, int rank, bool pty, int ends[3])
{
    struct output *pair = &streams->outputs[2 * local_rank];
    pair[0] = (struct output){.streams = streams, .type = FRAME_STDOUT, .rank = rank};
    pair[1] = (struct output){.streams = streams, .type = FRAME_STDERR, .rank = rank};

    pair[0].is_pty = pty;
    if (reads_input(streams, rank))
        pair[0].reader = pair[1].reader = &streams->pids[local_rank];
    if (ends[0] < 0)
        ends[0] = open_input(streams, rank);
    if (ends[1] < 0)
        ends[1] = open_output(streams, &pair[0], pty);
    if (ends[2] < 0 && streams->jobspec->job.output.merge_stderr)
        ends[2] = fcntl(ends[1], F_DUPFD_CLOEXEC, 0);
    else if (ends[2] < 0)
        ends[2] = open_output(streams, &pair[1], false);
    return ends[0] < 0 || ends[1] < 0 || ends[2] < 0 ? -1 : 0;
}

int streams_add_screen(struct streams *streams, int master)
{
    int fd = fcntl(master, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    *screen_of(streams) = (struct output){.streams = streams, .type = FRAME_SCREEN};
    watch_output(streams, screen_of(streams), fd);
    return 0;
}

void streams_input(struct streams *streams, const char *bytes, size_t length)
{
    evbuffer_drain(streams->piece, SIZE_MAX);
    evbuffer_add(streams->piece, bytes, length);
    streams->nbehind = 0;
    for (size_t i = 0; i < streams->ninputs; i++) {
        struct input *input = &streams->inputs[i];
        input->written = 0;
        if (length == 0)
            event_close(&input->writable);
        if (input->writable && event_add(input->writable, NULL) == 0)
            streams->nbehind++;
    }
    for (size_t i = 0; length == 0 && i < streams->noutputs; i++)
        streams->outputs[i].reader = NULL;
    if (streams->nbehind == 0 && length > 0)
        acknowledge_input(streams);
}

void streams_credit(struct streams *streams, size_t bytes)
{
    streams->credit += (int64_t)bytes;
    for (struct output *next; streams->credit > 0 && (next = TAILQ_FIRST(&streams->queue));) {
        dequeue(next);
        event_add(next->readable, NULL);
        read_output(next);
    }
}

void streams_catch_up(struct streams *streams, size_t local_rank)
{
    drain(&streams->outputs[2 * local_rank]);
    drain(&streams->outputs[2 * local_rank + 1]);
    drain(screen_of(streams));
}

char *streams_last_output(const struct streams *streams, size_t local_rank)
{
    const struct output *pair = &streams->outputs[2 * local_rank];
    return tails_text(&pair[0].tail, &pair[1].tail);
}

bool streams_are_closed(const struct streams *streams)
{
    return streams->nopen == 0;
}

bool streams_read_from(const struct streams *streams, const char *target)
{
    for (size_t i = 0; i < streams->noutputs; i++) {
        char name[64] = "";
        struct stat info;
        int fd = streams->outputs[i].readable ? event_get_fd(streams->outputs[i].readable) : -1;
        if (fd < 0 || fstat(fd, &info) < 0)
            continue;
        if (S_ISFIFO(info.st_mode))
            snprintf(name, sizeof name, "pipe:[%ju]", (uintmax_t)info.st_ino);
        else
            ptsname_r(fd, name, sizeof name);
        if (strcmp(name, target) == 0)
            return true;
    }
    return false;
}

void streams_finish(struct streams *streams)
{
    for (size_t i = 0; i < streams->noutputs; i++) {
        drain(&streams->outputs[i]);
        if (streams->outputs[i].readable)
            close_output(&streams->outputs[i]);
        tail_clear(&streams->outputs[i].tail);
    }
}
