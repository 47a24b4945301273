#include "launcher/reach/starter.h"

#include <signal.h>
#include <stdlib.h>

#include "launcher/reach/child.h"

struct starters {
    struct event_base *base;
    const struct start_settings *settings;
    const struct batch_starter *batch; /* or NULL */
    void *batch_state;
};

struct attempt {
    struct starters *starters;
    char *host;
    const struct start_calls *calls;
    void *context;
    void *batch_task;
    char *batch_problem; /* why the batch system left it to the remote shell, or NULL */
    struct shell *shell;
};

struct starters *starters_create(struct event_base *base, const struct start_settings *settings)
{
    const struct batch_starter *batch = settings->batch_starter;
    void *state = batch ? batch->create(base, settings) : NULL;
    struct starters *starters = xcalloc(1, sizeof *starters);
    *starters = (struct starters){base, settings, state ? batch : NULL, state};
    return starters;
}

void starters_destroy(struct starters *starters)
{
    if (starters->batch)
        starters->batch->destroy(starters->batch_state);
    free(starters);
}

bool starters_use_shell(const struct starters *starters)
{
    return !starters->batch;
}

static void on_connected(void *context, int fd, struct evbuffer *early, const char *mark)
{
    struct attempt *attempt = context;
    attempt->calls->connected(attempt->context, fd, early, mark);
}

static void on_failed(void *context, const char *why)
{
    struct attempt *attempt = context;
    char *text = attempt->batch_problem
                     ? xformat("%s. %s was not used, because %s", why,
                               attempt->starters->batch->name, attempt->batch_problem)
                     : xstrdup(why);
    attempt->calls->failed(attempt->context, pin_make_printable(text));
    free(text);
}

static void on_printed(void *context, const char *bytes, size_t length)
{
    struct attempt *attempt = context;
    attempt->calls->printed(attempt->context, bytes, length);
}

static const struct start_calls forwarded = {on_connected, on_failed, on_printed};

static void start_shell(struct attempt *attempt)
{
    const struct starters *starters = attempt->starters;
    const struct batch_starter *batch = starters->batch;
    struct shell_command command = batch && batch->command
                                       ? batch->command(starters->batch_state, attempt->host)
                                       : shell_login(starters->settings, attempt->host);
    attempt->shell = shell_start(starters->base, starters->settings, &command, &forwarded, attempt);
}

static void on_unavailable(void *context, const char *why)
{
    struct attempt *attempt = context;
    attempt->batch_problem = xstrdup(why);
    start_shell(attempt);
}

struct attempt *attempt_begin(struct starters *starters, const char *host,
                              const struct start_calls *calls, void *context)
{
    struct attempt *attempt = xcalloc(1, sizeof *attempt);
    *attempt = (struct attempt){
        .starters = starters, .host = xstrdup(host), .calls = calls, .context = context};
    if (starters->batch && starters->batch->start)
        attempt->batch_task = starters->batch->start(starters->batch_state, attempt->host,
                                                     &forwarded, on_unavailable, attempt);
    else
        start_shell(attempt);
    return attempt;
}

bool attempt_has_process(const struct attempt *attempt, pid_t pid)
{
    return attempt && attempt->shell && shell_pid(attempt->shell) == pid;
}

void attempt_read_errors(const struct attempt *attempt)
{
    if (attempt && attempt->shell)
        shell_read_errors(attempt->shell);
}

void attempt_terminate(const struct attempt *attempt)
{
    if (attempt && attempt->shell)
        child_signal(shell_pid(attempt->shell), SIGTERM);
}

void attempt_end(struct attempt *attempt, int64_t deadline)
{
    if (!attempt)
        return;
    if (attempt->batch_task)
        attempt->starters->batch->cancel(attempt->batch_task);
    shell_destroy(attempt->shell, deadline);
    free(attempt->batch_problem);
    free(attempt->host);
    free(attempt);
}
