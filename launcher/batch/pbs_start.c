/* Starts agents as tasks of the PBS job. TM starts them, and they connect to the callback port. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "launcher/batch/pbs.h"
#include "launcher/batch/pbs_tm.h"
#include "launcher/reach/callback.h"
#include "launcher/reach/child.h"

struct pbs_task {
    struct pbs *pbs;
    const char *host;
    const struct start_calls *calls;
    void (*unavailable)(void *, const char *);
    void *context;
    struct ticket *ticket; /* NULL once the task has connected, failed or been cancelled */
    struct event *deadline;
};

/* One child at a time asks TM for the tasks from `first` to `end`, over a single connection. */
struct pbs {
    struct event_base *base;
    const struct start_settings *settings;
    struct callback_port *port;
    struct pbs_task **tasks;
    size_t ntasks, first, end;
    struct event *start_child;
    pid_t child;
    struct event *reports; /* NULL if there is no child */
};

/* Short enough for one atomic write to a pipe. */
struct report {
    size_t request;
    enum tm_outcome outcome;
    char why[256];
};

static void cancel(void *context)
{
    struct pbs_task *task = context;
    ticket_destroy(task->ticket);
    task->ticket = NULL;
    event_drop(&task->deadline);
}

/* Takes over `why`. */
static void fail(struct pbs_task *task, char *why)
{
    cancel(task);
    task->calls->failed(task->context, why);
    free(why);
}

static void on_accepted(void *context, int fd, const char *version)
{
    struct pbs_task *task = context;
    if (strcmp(version, LINK_VERSION) != 0) {
        close(fd);
        fail(task, xformat(OTHER_VERSION, version));
        return;
    }
    cancel(task);
    task->calls->connected(task->context, fd, NULL, NULL);
}

static void on_deadline(void *context)
{
    struct pbs_task *task = context;
    const struct start_settings *settings = task->pbs->settings;
    fail(task, xformat("no agent that PBS was to start there connected back within %g s; check "
                       "that pinrun is at %s there and that TCP passes from there to here (the "
                       "job's error file may tell), raise PIN_CONNECT_TIMEOUT, or set PIN_RSH=ssh",
                       (double)settings->connect_timeout / 1000, settings->agent));
}

static void on_report(void *context)
{
    struct pbs *pbs = context;
    struct report report;
    if (read(event_get_fd(pbs->reports), &report, sizeof report) != sizeof report) {
        event_close(&pbs->reports);
        child_end(pbs->child);
        event_active(pbs->start_child, EV_TIMEOUT, 0);
        return;
    }
    struct pbs_task *task = pbs->tasks[pbs->first + report.request];
    if (task->ticket && report.outcome == TM_REFUSED) {
        fail(task, xstrdup(report.why));
    } else if (task->ticket) {
        cancel(task);
        task->unavailable(task->context, report.why);
    }
}

/* The pipe is the child's stdin, since the library prints on the other two streams. */
static void send_report(size_t request, enum tm_outcome outcome, const char *why)
{
    struct report report = {.request = request, .outcome = outcome};
    snprintf(report.why, sizeof report.why, "%s", why);
    if (write(STDIN_FILENO, &report, sizeof report) < 0)
        _exit(EXIT_FAILURE);
}

/* A task has the environment of the submission, without the modules that the script loaded. */
static struct strings environment_for(const struct pbs_task *task, const char *head)
{
    struct strings env = {0};
    ticket_export(task->ticket, &env, head, task->pbs->settings->connect_timeout);
    const char *libraries = getenv("LD_LIBRARY_PATH");
    if (libraries)
        env_set(&env, "LD_LIBRARY_PATH", "%s", libraries);
    return env;
}

__attribute__((noreturn)) static void run_child(const struct pbs *pbs)
{
    char *argv[] = {pbs->settings->agent, (char *)CALLBACK_OPTION, NULL};
    char *head = tm_host_name();
    size_t count = pbs->end - pbs->first;
    struct tm_request *requests = xcalloc(count, sizeof *requests);
    for (size_t i = 0; i < count; i++) {
        const struct pbs_task *task = pbs->tasks[pbs->first + i];
        if (task->ticket)
            requests[i] = (struct tm_request){task->host, argv, environment_for(task, head)};
    }
    tm_start_tasks(requests, count, send_report);
    _exit(EXIT_SUCCESS);
}

static void start_child(void *context)
{
    struct pbs *pbs = context;
    if (pbs->reports || pbs->end == pbs->ntasks)
        return;
    pbs->first = pbs->end;
    pbs->end = pbs->ntasks;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        die("cannot ask PBS for tasks");
    pbs->child = child_fork(ends[1], -1, -1);
    if (pbs->child < 0)
        die("cannot ask PBS for tasks");
    if (pbs->child == 0)
        run_child(pbs);
    close(ends[1]);
    pbs->reports = watch_new(pbs->base, ends[0], EV_READ, on_report, pbs);
    event_add(pbs->reports, NULL);
}

static void *create(struct event_base *base, const struct start_settings *settings)
{
    struct pbs *pbs = xcalloc(1, sizeof *pbs);
    *pbs = (struct pbs){.base = base,
                        .settings = settings,
                        .port = callback_port_create(base),
                        .start_child = timer_new(base, start_child, pbs)};
    pin_raise_limit(RLIMIT_NOFILE); /* every link ends here */
    return pbs;
}

static void *start(void *state, const char *host, const struct start_calls *calls,
                   void (*unavailable)(void *, const char *), void *context)
{
    struct pbs *pbs = state;
    struct pbs_task *task = xcalloc(1, sizeof *task);
    *task = (struct pbs_task){.pbs = pbs,
                              .host = host,
                              .calls = calls,
                              .unavailable = unavailable,
                              .context = context,
                              .ticket = ticket_create(pbs->port, on_accepted, task),
                              .deadline = timer_new(pbs->base, on_deadline, task)};
    timer_start(task->deadline, pbs->settings->connect_timeout);
    event_active(pbs->start_child, EV_TIMEOUT, 0);
    pbs->tasks = xgrow(pbs->tasks, pbs->ntasks, sizeof *pbs->tasks);
    return pbs->tasks[pbs->ntasks++] = task;
}

static void destroy(void *state)
{
    struct pbs *pbs = state;
    if (pbs->reports)
        child_end(pbs->child);
    event_close(&pbs->reports);
    event_drop(&pbs->start_child);
    for (size_t i = 0; i < pbs->ntasks; i++) {
        cancel(pbs->tasks[i]);
        free(pbs->tasks[i]);
    }
    free(pbs->tasks);
    callback_port_destroy(pbs->port);
    free(pbs);
}

const struct batch_starter pbs_starter = {"PBS", create, destroy, .start = start, .cancel = cancel};
