#include "launcher/reach/attempt.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/reach/callback.h"
#include "launcher/reach/shell.h"

struct attempt {
    struct attempt_settings settings;
    char *host;
    const struct start_calls *calls;
    void *context;
    struct ticket *ticket; /* while its agent is invited */
    struct event *deadline;
    char *batch_problem; /* why the batch system left it to the remote shell, or NULL */
    struct shell *shell;
};

static void withdraw_invitation(struct attempt *attempt)
{
    ticket_destroy(attempt->ticket);
    attempt->ticket = NULL;
    event_drop(&attempt->deadline);
}

/* Takes over `why`. */
static void fail(struct attempt *attempt, char *why)
{
    withdraw_invitation(attempt);
    attempt->calls->failed(attempt->context, pin_make_printable(why));
    free(why);
}

static void on_connected(void *context, int fd, struct evbuffer *early, const char *mark)
{
    struct attempt *attempt = context;
    attempt->calls->connected(attempt->context, fd, early, mark);
}

static void on_failed(void *context, const char *why)
{
    struct attempt *attempt = context;
    if (attempt->batch_problem)
        fail(attempt, xformat("%s. %s was not used, because %s", why, attempt->settings.inviter,
                              attempt->batch_problem));
    else
        fail(attempt, xstrdup(why));
}

static void on_printed(void *context, const char *bytes, size_t length)
{
    struct attempt *attempt = context;
    attempt->calls->printed(attempt->context, bytes, length);
}

static void log_in(struct attempt *attempt)
{
    static const struct start_calls calls = {on_connected, on_failed, .printed = on_printed};
    attempt->shell = shell_start(attempt->settings.base, attempt->settings.start, attempt->host,
                                 &calls, attempt);
}

static void on_called_back(void *context, int fd, const char *version)
{
    struct attempt *attempt = context;
    if (strcmp(version, LINK_VERSION) != 0) {
        close(fd);
        fail(attempt, xformat(OTHER_VERSION, version));
        return;
    }
    withdraw_invitation(attempt);
    on_connected(attempt, fd, NULL, NULL);
}

static void on_deadline(void *context)
{
    struct attempt *attempt = context;
    const struct start_settings *start = attempt->settings.start;
    fail(attempt,
         xformat("no agent that %s was to start there connected back within %g s; check that "
                 "pinrun is at %s there and that TCP passes between the job's hosts (its error "
                 "file may tell), raise PIN_CONNECT_TIMEOUT, or set PIN_RSH=ssh",
                 attempt->settings.inviter, (double)start->connect_timeout / 1000, start->agent));
}

static void invite(struct attempt *attempt)
{
    int64_t timeout = attempt->settings.start->connect_timeout;
    attempt->ticket = ticket_create(attempt->settings.port, on_called_back, attempt);
    attempt->deadline = timer_new(attempt->settings.base, on_deadline, attempt);
    timer_start(attempt->deadline, timeout);
    char *text = ticket_text(attempt->ticket, timeout);
    attempt->calls->invite(attempt->context, text);
    free(text);
}

struct attempt *attempt_create(struct attempt_settings settings, const char *host,
                               const struct start_calls *calls, void *context)
{
    struct attempt *attempt = xcalloc(1, sizeof *attempt);
    *attempt = (struct attempt){settings, xstrdup(host), calls, .context = context};
    if (settings.port)
        invite(attempt);
    else
        log_in(attempt);
    return attempt;
}

void attempt_refuse(struct attempt *attempt, const char *why, bool try_shell)
{
    if (!attempt || !attempt->ticket)
        return;
    if (!try_shell) {
        fail(attempt, xstrdup(why));
        return;
    }
    withdraw_invitation(attempt);
    attempt->batch_problem = xstrdup(why);
    log_in(attempt);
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
        shell_terminate(attempt->shell);
}

void attempt_end(struct attempt *attempt, int64_t deadline)
{
    if (!attempt)
        return;
    withdraw_invitation(attempt);
    shell_destroy(attempt->shell, deadline);
    free(attempt->batch_problem);
    free(attempt->host);
    free(attempt);
}
