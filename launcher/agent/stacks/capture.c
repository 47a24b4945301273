#include "launcher/agent/stacks/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/stacks/registers.h"
#include "launcher/agent/stacks/tracer.h"
#include "launcher/unwind/unwinder.h"
#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"

enum {
    LOOK_MS = 5,
    SLEEPER_MS = 200, /* to wait for a thread in uninterruptible sleep to stop */
    RUNNER_MS = 3000, /* and for one that only lacks a CPU */
    HOLD_MS = 5000,   /* after which the threads go on, even if they have not been unwound */
    NAMING_MS = 250,  /* and once they have: ranks that spin would starve the unwinder */
    UNWINDER_MS = 30000,
};

struct held_thread {
    pid_t id;
    json_object *process; /* borrowed: its entry in the request */
    bool is_wanted;
};

struct stack_capture {
    json_object *request, *processes;
    stack_capture_handler *done;
    struct held_thread *threads;
    size_t nthreads;
    bool has_crashes;
    int64_t last_added;

    int *memories; /* descriptors for the unwinder */
    size_t nmemories;
    pid_t unwinder; /* 0 while it is gathering */
    struct evbuffer *output;
    struct event *look, *hold_limit, *time_limit, *readable;
    LIST_ENTRY(stack_capture) others;
};

static LIST_HEAD(, stack_capture) captures;

static void release_threads(void *context)
{
    struct stack_capture *capture = context;
    while (capture->nthreads > 0)
        tracer_release(capture->threads[--capture->nthreads].id);
}

static void finish(struct stack_capture *capture, json_object *answer)
{
    capture->done(capture->request, must(answer));
    release_threads(capture);
    proctree_drop_helper(capture->unwinder);
    LIST_REMOVE(capture, others);
    event_drop(&capture->look);
    event_drop(&capture->hold_limit);
    event_drop(&capture->time_limit);
    event_close(&capture->readable);
    evbuffer_free(capture->output);
    json_object_put(capture->request);
    free(capture->threads);
    free(capture->memories);
    free(capture);
}

/* Takes over `problem`. */
static void fail(struct stack_capture *capture, char *problem)
{
    finish(capture, PIN_OBJECT({"problem", pin_json_text(problem)}));
    free(problem);
}

static void on_time_limit(void *context)
{
    struct stack_capture *capture = context;
    kill(capture->unwinder, SIGKILL);
    fail(capture,
         xformat("reading the program took over %d s; check its file system", UNWINDER_MS / 1000));
}

static void on_output(void *context)
{
    struct stack_capture *capture = context;
    if (buffer_read(capture->output, event_get_fd(capture->readable)) > 0) {
        if (!capture->has_crashes)
            timer_start(capture->hold_limit, NAMING_MS);
        return;
    }
    waitpid(capture->unwinder, NULL, 0); /* or it might be named as a leftover of the ranks */
    json_object *answer =
        pin_json_parse(buffer_bytes(capture->output), evbuffer_get_length(capture->output), NULL);
    if (answer)
        finish(capture, answer);
    else
        fail(capture, xstrdup("the process that read the program's symbols died; try gdb -p PID"));
}

/* Only the process that may trace another can open its memory. */
static void open_memory(struct stack_capture *capture, const struct held_thread *thread)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", thread->id);
    int fd = pin_get(thread->process, "memory") ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    capture->memories = xgrow(capture->memories, capture->nmemories, sizeof *capture->memories);
    capture->memories[capture->nmemories++] = fd;
    json_object_object_add(thread->process, "memory", must(pin_json_int(fd)));
}

static void describe_thread(struct stack_capture *capture, const struct held_thread *thread)
{
    struct pin_proc info;
    if (!thread->is_wanted || pin_proc_read(thread->id, &info) < 0 || info.is_exiting)
        return;
    bool has_stopped = tracer_has_stopped(thread->id);
    json_object *registers =
        (has_stopped ? registers_of_stopped : registers_of_sleeping)(thread->id);
    const char *note = tracer_was_stopped(thread->id)      ? "stopped"
                       : !has_stopped && info.state == 'D' ? "in uninterruptible sleep"
                                                           : NULL;
    json_object_array_add(
        pin_get(thread->process, "threads"),
        must(PIN_OBJECT({"id", pin_json_int(thread->id)}, {"note", pin_json_text(note)},
                        {registers ? "registers" : NULL, registers})));
    open_memory(capture, thread);
}

/* PMIx may have threads, so this makes only system calls. */
__attribute__((noreturn)) static void exec_unwinder(const struct stack_capture *capture, int input,
                                                    int output)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t i = 0; i < capture->nmemories; i++)
        fcntl(capture->memories[i], F_SETFD, 0);
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0)
        execl("/proc/self/exe", "pinrun", UNWINDER_OPTION, NULL);
    _exit(EXIT_LAUNCHER);
}

/* Returns the descriptor from which its answer is read, or -1. */
static int start_unwinder(struct stack_capture *capture)
{
    int input = memfd_create("stacks", MFD_CLOEXEC), ends[2] = {-1, -1};
    bool is_ready = input >= 0 &&
                    json_object_to_fd(input, capture->request, JSON_C_TO_STRING_PLAIN) == 0 &&
                    lseek(input, 0, SEEK_SET) == 0 && pipe2(ends, O_CLOEXEC) == 0;
    if (is_ready && (capture->unwinder = fork()) == 0)
        exec_unwinder(capture, input, ends[1]);
    proctree_add_helper(capture->unwinder);
    if (capture->unwinder <= 0)
        pin_close(&ends[0]);
    pin_close(&ends[1]);
    pin_close(&input);
    while (capture->nmemories > 0)
        pin_close(&capture->memories[--capture->nmemories]);
    return ends[0];
}

static void unwind(struct stack_capture *capture)
{
    for (size_t i = 0; i < capture->nthreads; i++)
        describe_thread(capture, &capture->threads[i]);
    int answers = start_unwinder(capture);
    if (answers < 0) {
        fail(capture, xformat("cannot start a process: %s; see 'ulimit -a'", strerror(errno)));
        return;
    }
    capture->readable =
        watch_new(event_get_base(capture->look), answers, EV_READ, on_output, capture);
    event_add(capture->readable, NULL);
    timer_start(capture->hold_limit, capture->has_crashes ? -1 : HOLD_MS);
    timer_start(capture->time_limit, UNWINDER_MS);
}

static bool is_awaited(pid_t thread, int64_t waited)
{
    struct pin_proc info;
    return !tracer_has_stopped(thread) && pin_proc_read(thread, &info) == 0 && !info.is_exiting &&
           waited < (info.state == 'D' ? SLEEPER_MS : RUNNER_MS);
}

static void on_look(void *context)
{
    struct stack_capture *capture = context;
    for (size_t i = 0; i < capture->nthreads; i++) {
        if (is_awaited(capture->threads[i].id, pin_now() - capture->last_added)) {
            timer_start(capture->look, LOOK_MS);
            return;
        }
    }
    unwind(capture);
}

struct stack_capture *stack_capture_create(struct event_base *base, json_object *request,
                                           stack_capture_handler *done)
{
    struct stack_capture *capture = xcalloc(1, sizeof *capture);
    *capture = (struct stack_capture){.request = request,
                                      .processes = json_object_new_array(),
                                      .done = done,
                                      .output = must(evbuffer_new()),
                                      .look = timer_new(base, on_look, capture),
                                      .hold_limit = timer_new(base, release_threads, capture),
                                      .time_limit = timer_new(base, on_time_limit, capture)};
    pin_json_put(&capture->request, "processes", capture->processes);
    must(capture->request);
    LIST_INSERT_HEAD(&captures, capture, others);
    return capture;
}

static void hold(struct stack_capture *capture, struct held_thread thread)
{
    struct pin_proc info;
    if (pin_proc_read(thread.id, &info) < 0 || info.is_exiting)
        return;
    int problem = tracer_hold(thread.id);
    if (problem == 0) {
        capture->threads = xgrow(capture->threads, capture->nthreads, sizeof *capture->threads);
        capture->threads[capture->nthreads++] = thread;
    } else if (pin_proc_read(thread.id, &info) == 0 && !info.is_exiting) {
        char *why = tracer_explain(thread.id, problem);
        json_object_object_add(thread.process, "problem", must(pin_json_text(why)));
        free(why);
    }
}

void stack_capture_add(struct stack_capture *capture, pid_t process, pid_t crashed,
                       json_object *owner)
{
    pin_json_put(&owner, "pid", pin_json_int(process));
    pin_json_put(&owner, "threads", json_object_new_array());
    json_object_array_add(capture->processes, must(owner));
    DIR *threads = pin_proc_threads(process);
    for (pid_t thread; (thread = pin_proc_next(threads));)
        hold(capture,
             (struct held_thread){thread, owner, .is_wanted = !crashed || thread == crashed});
    if (threads)
        closedir(threads);
    capture->has_crashes |= crashed != 0;
    capture->last_added = pin_now();
}

void stack_capture_start(struct stack_capture *capture, int64_t delay)
{
    timer_start(capture->look, delay);
}

struct stack_capture *stack_capture_of_crashes(void)
{
    struct stack_capture *capture;
    LIST_FOREACH (capture, &captures, others) {
        if (capture->has_crashes && !capture->unwinder)
            break;
    }
    return capture;
}

void stack_captures_cancel(void)
{
    for (struct stack_capture *capture = LIST_FIRST(&captures), *next; capture; capture = next) {
        next = LIST_NEXT(capture, others);
        if (capture->unwinder)
            kill(capture->unwinder, SIGKILL);
        finish(capture, json_object_new_object());
    }
}
