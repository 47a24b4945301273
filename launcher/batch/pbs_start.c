/* Starts agents as tasks of the PBS job. TM starts them, and they call their parents back. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/batch/pbs.h"
#include "launcher/batch/pbs_tm.h"
#include "launcher/reach/callback.h"
#include "launcher/reach/child.h"

struct pbs_task {
    uint32_t host;
    char *name, *address, *ticket; /* as in its invitation */
};

/* One child at a time asks TM for the tasks from `first` to `end`, over a single connection. */
struct pbs {
    struct event_base *base;
    const struct start_settings *settings;
    const struct invitation_calls *calls;
    struct pbs_task *tasks;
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
    pbs->calls->refused(pbs->calls->context, pbs->tasks[pbs->first + report.request].host,
                        report.why, report.outcome == TM_UNAVAILABLE);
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
    env_set(&env, INVITATION_VARIABLE, "%s,%s", task->address ?: head, task->ticket);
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
        const struct pbs_task *task = &pbs->tasks[pbs->first + i];
        requests[i] = (struct tm_request){task->name, argv, environment_for(task, head)};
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
    *pbs = (struct pbs){
        .base = base, .settings = settings, .start_child = timer_new(base, start_child, pbs)};
    return pbs;
}

static void spawn(void *state, const struct invitation *invitation,
                  const struct invitation_calls *calls)
{
    struct pbs *pbs = state;
    pbs->calls = calls;
    pbs->tasks = xgrow(pbs->tasks, pbs->ntasks, sizeof *pbs->tasks);
    pbs->tasks[pbs->ntasks++] =
        (struct pbs_task){invitation->host, xstrdup(invitation->name),
                          xstrdup_unless_empty(invitation->address), xstrdup(invitation->ticket)};
    event_active(pbs->start_child, EV_TIMEOUT, 0);
}

static void destroy(void *state)
{
    struct pbs *pbs = state;
    if (pbs->reports)
        child_end(pbs->child);
    event_close(&pbs->reports);
    event_drop(&pbs->start_child);
    for (size_t i = 0; i < pbs->ntasks; i++) {
        free(pbs->tasks[i].name);
        free(pbs->tasks[i].address);
        free(pbs->tasks[i].ticket);
    }
    free(pbs->tasks);
    free(pbs);
}

const struct batch_starter pbs_starter = {"PBS", create, destroy, .spawn = spawn};
