#include "launcher/history/writer.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/history/local_disk.h"
#include "launcher/util/alloc.h"
#include "libpin/client/proto.h"
#include "libpin/history/history.h"
#include "libpin/history/running.h"
#include "libpin/sys/proc.h"

enum { STACK_BYTES = 256 << 10, SLICE_MS = 50, CHILD_SECONDS = 120 };

struct writer {
    char path[PATH_MAX], key[PIN_KEY_SIZE];
    pthread_t thread;
    bool has_thread;

    /* Set with the first record. */
    struct pin_place place;
    pid_t pid;
    struct pin_proc head;

    char *line; /* that is being written */

    pthread_mutex_t lock; /* for the rest, which is never held across a write */
    pthread_cond_t changed;
    struct pin_record posted;
    char *texts; /* of `posted` */
    bool is_posted, is_durable;
    int64_t writing_since; /* or 0 */
    bool has_written, is_finished;
    int problem; /* the errno of the last write, or 0 */
};

static struct pin_line take_posted(struct writer *writer)
{
    struct pin_record record = writer->posted;
    record.host = writer->place.host;
    record.boot = writer->place.boot;
    record.pid_space = writer->place.pid_space;
    record.pid = writer->pid;
    record.pid_started = writer->head.started;
    writer->is_posted = false;
    return (struct pin_line){writer->line, pin_record_format(&record, writer->line),
                             writer->is_durable};
}

/* Returns 0 or an errno. */
static int write_line(const struct writer *writer, struct pin_line line, bool is_last)
{
    struct pin_folder folder;
    int result = pin_folder_open(&folder, writer->path, true);
    if (result == 0)
        result = is_last ? pin_folder_conclude(&folder, writer->key, writer->place.host, line)
                         : pin_folder_update(&folder, writer->key, line);
    int problem = result < 0 ? errno : 0;
    /* One job in 256 clears up after killed heads, in case nobody ever reads the history. */
    if (result == 0 && is_last && strncmp(writer->key, "00", 2) == 0)
        pin_running_review(&folder, NULL, NULL);
    pin_folder_close(&folder);
    return problem;
}

static void identify_head(struct writer *writer)
{
    writer->place = pin_place_here();
    writer->pid = getpid();
    pin_proc_read(writer->pid, &writer->head);
}

/* Called with the lock. */
static void write_posted(struct writer *writer)
{
    bool is_last = pin_record_has_ended(&writer->posted);
    struct pin_line line = take_posted(writer);
    writer->writing_since = pin_now();
    pthread_mutex_unlock(&writer->lock);
    int problem = write_line(writer, line, is_last);
    pthread_mutex_lock(&writer->lock);
    writer->writing_since = 0;
    writer->has_written = true;
    writer->problem = problem;
    writer->is_finished = is_last;
    pthread_cond_broadcast(&writer->changed);
}

/* While threads share a table of descriptors, each time it grows takes milliseconds. */
static void use_own_descriptors(void)
{
#ifdef SYS_close_range
    enum { UNSHARE = 1 << 1 };
    syscall(SYS_close_range, 0, ~0U, UNSHARE);
#endif
}

static void *serve(void *context)
{
    struct writer *writer = context;
    use_own_descriptors();
    pthread_mutex_lock(&writer->lock);
    while (!writer->is_finished) {
        if (writer->is_posted)
            write_posted(writer);
        else
            pthread_cond_wait(&writer->changed, &writer->lock);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

/* It takes no signals, not even the SIGXFSZ of its own writes. */
static bool start_thread(struct writer *writer)
{
    sigset_t all, before;
    pthread_attr_t settings;
    sigfillset(&all);
    pthread_attr_init(&settings);
    pthread_attr_setstacksize(&settings, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&writer->thread, &settings, serve, writer) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&settings);
    return started;
}

struct writer *writer_create(void)
{
    struct writer *writer = xcalloc(1, sizeof *writer);
    if (pin_history_folder(writer->path, NULL) < 0) {
        free(writer);
        return NULL;
    }
    writer->line = must(malloc(PIN_RECORD_SIZE)); /* not cleared, which would touch every page */
    writer->texts = must(malloc(PIN_RECORD_SIZE));
    pin_random_token(writer->key, sizeof writer->key);
    pthread_condattr_t settings;
    pthread_condattr_init(&settings);
    pthread_condattr_setclock(&settings, CLOCK_MONOTONIC);
    pthread_cond_init(&writer->changed, &settings);
    pthread_mutex_init(&writer->lock, NULL);
    return writer;
}

/* A thread costs a short job more than its two records do, so it starts only with a write that may
 * be slow, or that would hold up a running job's output. */
static bool needs_thread(const struct writer *writer)
{
    bool is_progress = writer->has_written && !pin_record_has_ended(&writer->posted);
    return is_progress || writer->is_durable || !is_on_local_disk(writer->path);
}

void writer_post(struct writer *writer, const struct pin_record *record, bool is_durable)
{
    if (!writer->pid)
        identify_head(writer);
    pthread_mutex_lock(&writer->lock);
    writer->posted = *record;
    writer->posted.key = writer->key;
    writer->posted.host = writer->posted.boot = "";
    size_t length = pin_record_format(&writer->posted, writer->texts);
    pin_record_parse(&writer->posted, writer->texts, length - 1); /* so it has texts of its own */
    writer->is_durable = is_durable || (writer->is_posted && writer->is_durable);
    writer->is_posted = true;
    if (!writer->has_thread && needs_thread(writer))
        writer->has_thread = start_thread(writer);
    if (!writer->has_thread)
        write_posted(writer);
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_broadcast(&writer->changed);
}

static bool wait_a_slice(struct writer *writer)
{
    int64_t until = pin_now() + SLICE_MS;
    return pthread_cond_timedwait(&writer->changed, &writer->lock,
                                  &(struct timespec){until / 1000, until % 1000 * 1000000}) == 0;
}

/* The time is counted in slices, so that a stop of the whole process does not use it up. */
int writer_flush(struct writer *writer, int64_t patience_ms, struct pin_error *err)
{
    pthread_mutex_lock(&writer->lock);
    int64_t spent = writer->writing_since ? pin_now() - writer->writing_since : 0;
    int64_t left = MAX(patience_ms - spent, SLICE_MS);
    while ((writer->is_posted || writer->writing_since) && left > 0) {
        if (!wait_a_slice(writer) && writer->writing_since)
            left -= SLICE_MS;
    }
    errno = writer->is_posted || writer->writing_since ? ETIMEDOUT : writer->problem;
    int result = errno ? pin_fail_errno(err, "cannot write the history in %s", writer->path) : 0;
    pthread_mutex_unlock(&writer->lock);
    return result;
}

/* Or a job on a slow file server would seem to have been killed. Called with the lock. */
static void leave_to_child(struct writer *writer)
{
    if (fork() != 0)
        return;
    setpgid(0, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    pin_proc_close_from(STDERR_FILENO + 1);
    signal(SIGALRM, SIG_DFL);
    alarm(CHILD_SECONDS);
    _exit(write_line(writer, take_posted(writer), true));
}

/* A thread that is stuck keeps its memory until the process exits. */
void writer_destroy(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    bool is_finished = writer->is_finished;
    if (!is_finished)
        leave_to_child(writer);
    pthread_mutex_unlock(&writer->lock);
    if (!is_finished)
        return;
    if (writer->has_thread)
        pthread_join(writer->thread, NULL);
    free(writer->line);
    free(writer->texts);
    free(writer);
}
