#include "launcher/reach/starter.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "launcher/reach/child.h"
#include "launcher/reach/pbs.h"
#include "launcher/reach/shell.h"
#include "launcher/reach/site.h"
#include "launcher/reach/srun.h"

struct starters {
    struct event_base *base;
    const struct start_settings *settings;
    struct pbs *pbs; /* or NULL */
    char *srun;      /* its path, or NULL */
};

struct attempt {
    struct starters *starters;
    char *host;
    const struct start_calls *calls;
    void *context;
    struct pbs_task *task;
    char *declined; /* why PBS left it to the remote shell, or NULL */
    struct shell *shell;
};

struct starters *starters_create(struct event_base *base, const struct start_settings *settings)
{
    struct starters *starters = xcalloc(1, sizeof *starters);
    *starters = (struct starters){.base = base, .settings = settings};
    if (settings->through_batch && getenv("PBS_JOBCOOKIE")) {
        starters->pbs = pbs_create(base, settings);
        pin_raise_limit(RLIMIT_NOFILE); /* every link ends here */
    } else if (settings->through_batch && getenv("SLURM_JOB_ID")) {
        struct strings env = site_environment();
        starters->srun = site_command(&env, "srun");
        strings_clear(&env);
    }
    return starters;
}

void starters_destroy(struct starters *starters)
{
    pbs_destroy(starters->pbs);
    free(starters->srun);
    free(starters);
}

bool starters_can_relay(const struct starters *starters)
{
    return !starters->pbs && !starters->srun;
}

static void on_connected(void *context, int fd, struct evbuffer *early, const char *mark)
{
    struct attempt *attempt = context;
    attempt->calls->connected(attempt->context, fd, early, mark);
}

static void on_failed(void *context, const char *why)
{
    struct attempt *attempt = context;
    char *text = attempt->declined
                     ? xformat("%s. PBS was not used, because %s", why, attempt->declined)
                     : xstrdup(why);
    attempt->calls->failed(attempt->context, pin_make_printable(text));
    free(text);
}

static void on_said(void *context, const char *bytes, size_t length)
{
    struct attempt *attempt = context;
    attempt->calls->said(attempt->context, bytes, length);
}

static const struct start_calls passed_on = {on_connected, on_failed, on_said};

static void start_shell(struct attempt *attempt)
{
    const struct starters *starters = attempt->starters;
    struct shell_command command = starters->srun ? srun_command(starters->srun, attempt->host)
                                                  : shell_login(starters->settings, attempt->host);
    attempt->shell = shell_start(starters->base, starters->settings, &command, &passed_on, attempt);
}

static void on_declined(void *context, const char *why)
{
    struct attempt *attempt = context;
    attempt->declined = xstrdup(why);
    start_shell(attempt);
}

struct attempt *attempt_begin(struct starters *starters, const char *host,
                              const struct start_calls *calls, void *context)
{
    struct attempt *attempt = xcalloc(1, sizeof *attempt);
    *attempt = (struct attempt){
        .starters = starters, .host = xstrdup(host), .calls = calls, .context = context};
    if (starters->pbs)
        attempt->task = pbs_start(starters->pbs, attempt->host, &passed_on, on_declined, attempt);
    else
        start_shell(attempt);
    return attempt;
}

bool attempt_has_process(const struct attempt *attempt, pid_t pid)
{
    return attempt && attempt->shell && shell_pid(attempt->shell) == pid;
}

void attempt_catch_up(const struct attempt *attempt)
{
    if (attempt && attempt->shell)
        shell_catch_up(attempt->shell);
}

void attempt_dismiss(const struct attempt *attempt)
{
    if (attempt && attempt->shell)
        child_signal(shell_pid(attempt->shell), SIGTERM);
}

void attempt_end(struct attempt *attempt, int64_t deadline)
{
    if (!attempt)
        return;
    pbs_forget(attempt->task);
    shell_destroy(attempt->shell, deadline);
    free(attempt->declined);
    free(attempt->host);
    free(attempt);
}
