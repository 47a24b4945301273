#include "launcher/reach/pbs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/reach/child.h"
#include "launcher/reach/gate.h"
#include "launcher/reach/tm.h"

struct pbs_task {
    struct pbs *pbs;
    const char *host;
    const struct start_calls *calls;
    void (*declined)(void *, const char *);
    void *context;
    struct pass *pass; /* NULL once it is no longer awaited */
    struct event *deadline;
};

/* One child at a time takes the tasks from `first` to `end` to TM, over a single connection. */
struct pbs {
    struct event_base *base;
    const struct start_settings *settings;
    struct gate *gate;
    struct pbs_task **tasks;
    size_t ntasks, first, end;
    struct event *due;
    pid_t child;
    struct event *reports; /* NULL if there is no child */
};

/* Short enough to cross a pipe in one piece. */
struct report {
    size_t order;
    enum tm_outcome outcome;
    char why[256];
};

void pbs_forget(struct pbs_task *task)
{
    if (!task)
        return;
    gate_revoke(task->pass);
    task->pass = NULL;
    event_drop(&task->deadline);
}

/* Takes over `why`. */
static void fail(struct pbs_task *task, char *why)
{
    pbs_forget(task);
    task->calls->failed(task->context, why);
    free(why);
}

static void on_admitted(void *context, int fd, const char *version)
{
    struct pbs_task *task = context;
    if (strcmp(version, LINK_VERSION) != 0) {
        close(fd);
        fail(task, xformat(OTHER_VERSION, version));
        return;
    }
    pbs_forget(task);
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
        event_active(pbs->due, EV_TIMEOUT, 0);
        return;
    }
    struct pbs_task *task = pbs->tasks[pbs->first + report.order];
    if (task->pass && report.outcome == TM_FAILED) {
        fail(task, xstrdup(report.why));
    } else if (task->pass) {
        pbs_forget(task);
        task->declined(task->context, report.why);
    }
}

/* The child has the pipe for its stdin, since the library prints on the other two streams. */
static void send_report(size_t order, enum tm_outcome outcome, const char *why)
{
    struct report report = {.order = order, .outcome = outcome};
    snprintf(report.why, sizeof report.why, "%s", why);
    if (write(STDIN_FILENO, &report, sizeof report) < 0)
        _exit(EXIT_FAILURE);
}

/* A task has the environment of the submission, without the modules that the script loaded. */
static struct strings environment_for(const struct pbs_task *task, const char *home)
{
    struct strings env = {0};
    char *invitation = gate_invitation(task->pass, home, task->pbs->settings->connect_timeout);
    strings_add(&env, invitation);
    free(invitation);
    const char *libraries = getenv("LD_LIBRARY_PATH");
    if (libraries)
        env_set(&env, "LD_LIBRARY_PATH", "%s", libraries);
    return env;
}

__attribute__((noreturn)) static void go_to_tm(const struct pbs *pbs)
{
    char *argv[] = {pbs->settings->agent, (char *)GATE_OPTION, NULL}, *home = tm_home();
    size_t count = pbs->end - pbs->first;
    struct tm_order *orders = xcalloc(count, sizeof *orders);
    for (size_t i = 0; i < count; i++) {
        const struct pbs_task *task = pbs->tasks[pbs->first + i];
        if (task->pass)
            orders[i] = (struct tm_order){task->host, argv, environment_for(task, home)};
    }
    tm_carry_out(orders, count, send_report);
    _exit(EXIT_SUCCESS);
}

static void on_due(void *context)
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
        go_to_tm(pbs);
    close(ends[1]);
    pbs->reports = watch_new(pbs->base, ends[0], EV_READ, on_report, pbs);
    event_add(pbs->reports, NULL);
}

struct pbs *pbs_create(struct event_base *base, const struct start_settings *settings)
{
    struct pbs *pbs = xcalloc(1, sizeof *pbs);
    *pbs = (struct pbs){.base = base,
                        .settings = settings,
                        .gate = gate_create(base),
                        .due = timer_new(base, on_due, pbs)};
    return pbs;
}

struct pbs_task *pbs_start(struct pbs *pbs, const char *host, const struct start_calls *calls,
                           void (*declined)(void *, const char *), void *context)
{
    struct pbs_task *task = xcalloc(1, sizeof *task);
    *task = (struct pbs_task){.pbs = pbs,
                              .host = host,
                              .calls = calls,
                              .declined = declined,
                              .context = context,
                              .pass = gate_issue(pbs->gate, on_admitted, task),
                              .deadline = timer_new(pbs->base, on_deadline, task)};
    timer_start(task->deadline, pbs->settings->connect_timeout);
    event_active(pbs->due, EV_TIMEOUT, 0);
    pbs->tasks = xgrow(pbs->tasks, pbs->ntasks, sizeof *pbs->tasks);
    return pbs->tasks[pbs->ntasks++] = task;
}

void pbs_destroy(struct pbs *pbs)
{
    if (!pbs)
        return;
    if (pbs->reports)
        child_end(pbs->child);
    event_close(&pbs->reports);
    event_drop(&pbs->due);
    for (size_t i = 0; i < pbs->ntasks; i++) {
        pbs_forget(pbs->tasks[i]);
        free(pbs->tasks[i]);
    }
    free(pbs->tasks);
    gate_destroy(pbs->gate);
    free(pbs);
}
