#include "launcher/reach/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/reach/child.h"
#include "launcher/reach/greeting.h"
#include "launcher/reach/ssh_master.h"
#include "launcher/reach/ssh_mux.h"

/* $0 is pinrun's path and $1 its role. Nothing of the user's ever passes through a remote shell. */
static const char remote_script[] =
    "test -x \"$0\" && exec \"$0\" \"$1\"; command -v pinrun >/dev/null && exec pinrun \"$1\"; "
    "printf '\\n" GREETING_WORD NO_AGENT "\\n'";

enum {
    TICK_MS = 100,
    LONGEST_PAUSE_MS = 1000, /* between two tries, on average */
    SESSION_MS = 1000,       /* for a reused connection to show that it works */
    SSH_FAILED = 255,
};

struct shell {
    struct event_base *base;
    const struct start_settings *settings;
    struct shell_command command;
    const struct start_calls *calls;
    void *context;
    struct ssh_master master;
    bool has_tried;

    /* The present try. It has a process, or else a session of the master. */
    pid_t pid;
    int session;
    struct event *output; /* until the greeting */
    struct event *errors;
    struct evbuffer *output_text, *error_text;
    bool connected;

    struct event *tick, *retry;
    int64_t waited; /* counted in ticks, to leave out the time for which the head is stopped */
    int64_t pause;
    char *last_failure; /* why the last try failed, or NULL */
};

static bool has_master(const struct shell *shell)
{
    return *shell->master.name;
}

char *shell_quote(const char *word)
{
    struct evbuffer *quoted = must(evbuffer_new());
    for (const char *at = word; *at; at++) {
        /* Within quotes csh still acts on '!', and fish on a backslash. */
        if (strchr("'!\\", *at))
            evbuffer_add_printf(quoted, "'\\%c'", *at);
        else
            evbuffer_add(quoted, at, 1);
    }
    char *text = xformat("'%.*s'", (int)evbuffer_get_length(quoted), buffer_bytes(quoted));
    evbuffer_free(quoted);
    return text;
}

void shell_read_errors(struct shell *shell)
{
    if (!child_read(&shell->errors, shell->error_text) || !shell->connected)
        return;
    shell->calls->printed(shell->context, buffer_bytes(shell->error_text),
                          evbuffer_get_length(shell->error_text));
    evbuffer_drain(shell->error_text, SIZE_MAX);
}

static void on_errors(void *shell)
{
    shell_read_errors(shell);
}

/* Takes over `why`. */
static void fail(struct shell *shell, char *why)
{
    event_close(&shell->output);
    event_del(shell->tick);
    event_del(shell->retry);
    shell->calls->failed(shell->context, why);
    free(why);
}

/* At random, so that launches that were refused together do not try again together. */
static void retry_later(struct shell *shell)
{
    char digits[5];
    pin_random_token(digits, sizeof digits);
    shell->pause = MIN(MAX(2 * shell->pause, TICK_MS), LONGEST_PAUSE_MS);
    timer_start(shell->retry, shell->pause / 2 + strtol(digits, NULL, 16) % shell->pause);
}

static void end_try(struct shell *shell, const char *cause, bool may_be_temporary)
{
    const struct cure *cure = cure_for(shell->command.cures, cause);
    free(shell->last_failure);
    shell->last_failure = xformat("cannot start Pin there (%.200s); %s", cause, cure->cure);
    if (may_be_temporary || cure->is_temporary)
        retry_later(shell);
    else
        fail(shell, xstrdup(shell->last_failure));
}

/* The reused connection is dead, which says nothing about the host. */
static void log_in_anew(struct shell *shell)
{
    pin_close(&shell->session);
    event_close(&shell->output);
    event_close(&shell->errors);
    evbuffer_drain(shell->error_text, SIZE_MAX);
    shell->waited = 0;
    timer_start(shell->retry, 0);
}

static void on_hang_up(struct shell *shell)
{
    if (shell->session >= 0) {
        log_in_anew(shell);
        return;
    }
    shell_read_errors(shell);
    int status = child_end(shell->pid);
    shell->pid = 0;
    event_close(&shell->output);
    event_close(&shell->errors);
    char *cause = cure_find_cause(shell->command.cures, shell->error_text);
    /* ssh -q does not say whether sshd was too busy, so it is tried again for a part of the time.
     */
    bool may_be_temporary = !cause && WIFEXITED(status) && WEXITSTATUS(status) == SSH_FAILED &&
                            shell->waited < shell->settings->connect_timeout / 4;
    /* ssh gives up if it cannot make a master's socket, so the next try is a plain login. */
    may_be_temporary |= cause && has_master(shell) && strstr(cause, shell->master.name);
    if (may_be_temporary)
        *shell->master.name = '\0';
    end_try(shell, cause ?: "no reason given", may_be_temporary);
    free(cause);
}

static void on_tick(void *context)
{
    struct shell *shell = context;
    int64_t timeout = shell->settings->connect_timeout;
    shell->waited += TICK_MS;
    if (shell->session >= 0 && shell->waited >= MIN(SESSION_MS, timeout) &&
        !ssh_mux_is_accepted(shell->session))
        log_in_anew(shell);
    if (shell->waited >= timeout) {
        char *why = shell->last_failure
                        ? xstrdup(shell->last_failure)
                        : xformat("no answer within %g s; %s", (double)timeout / 1000,
                                  cure_for(shell->command.cures, "")->cure);
        char *text = xformat("%s, or raise PIN_CONNECT_TIMEOUT", why);
        free(why);
        fail(shell, text);
        return;
    }
    /* A login script may wait for a line. The agent skips the newlines that are left. */
    if (shell->output)
        send(event_get_fd(shell->output), "\n", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    timer_start(shell->tick, TICK_MS);
}

static void accept_greeting(struct shell *shell, const struct greeting *greeting)
{
    if (strcmp(greeting->version, NO_AGENT) == 0) {
        fail(shell, xformat(NOT_INSTALLED, shell->settings->agent));
    } else if (strcmp(greeting->version, LINK_VERSION) != 0) {
        fail(shell, xformat(OTHER_VERSION, greeting->version));
    } else if (!*greeting->mark) {
        fail(shell, xstrdup("what answers there is not Pin's agent; check the login scripts"));
    } else {
        shell_read_errors(shell); /* the login's banner is not shown */
        evbuffer_drain(shell->error_text, SIZE_MAX);
        int fd = event_get_fd(shell->output);
        event_drop(&shell->output);
        event_del(shell->tick);
        shell->connected = true;
        shell->calls->connected(shell->context, fd, shell->output_text, greeting->mark);
    }
}

static void on_output(void *context)
{
    struct shell *shell = context;
    struct greeting greeting;
    if (buffer_read(shell->output_text, event_get_fd(shell->output)) <= 0)
        on_hang_up(shell);
    else if (greeting_take(shell->output_text, &greeting))
        accept_greeting(shell, &greeting);
}

static void raise_file_limit_if_near(void)
{
    enum { SPARE = 128 };
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    int lowest_free = dup(STDERR_FILENO);
    if (lowest_free < 0 || (rlim_t)lowest_free + SPARE > limit.rlim_cur)
        pin_raise_limit(RLIMIT_NOFILE);
    pin_close(&lowest_free);
}

static int start_process(struct shell *shell, int link, int errors)
{
    if (has_master(shell))
        ssh_master_end(&shell->master);
    pid_t pid = child_fork(link, link, errors);
    if (pid == 0 && has_master(shell))
        ssh_master_exec(&shell->master, &shell->command.argv, shell->command.env.items);
    if (pid == 0)
        child_exec(shell->command.argv.items, shell->command.env.items);
    shell->pid = MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

static int start_try(struct shell *shell, int link, int errors)
{
    const struct strings *argv = &shell->command.argv;
    if (has_master(shell) && !shell->has_tried)
        shell->session =
            ssh_master_open_session(&shell->master, argv->items[argv->count - 1], link, errors);
    shell->has_tried = true;
    return shell->session >= 0 ? 0 : start_process(shell, link, errors);
}

static int run_command(struct shell *shell)
{
    raise_file_limit_if_near();
    int link[2] = {-1, -1}, errors[2] = {-1, -1};
    bool has_started = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) == 0 &&
                       pipe2(errors, O_CLOEXEC) == 0 && start_try(shell, link[1], errors[1]) == 0;
    pin_close(&link[1]);
    pin_close(&errors[1]);
    if (!has_started) {
        pin_close(&link[0]);
        pin_close(&errors[0]);
        return -1;
    }
    evutil_make_socket_nonblocking(errors[0]);
    shell->output = watch_new(shell->base, link[0], EV_READ, on_output, shell);
    shell->errors = watch_new(shell->base, errors[0], EV_READ, on_errors, shell);
    event_add(shell->output, NULL);
    event_add(shell->errors, NULL);
    evbuffer_add(shell->output_text, "\n", 1);
    return 0;
}

static void on_retry(void *context)
{
    struct shell *shell = context;
    if (run_command(shell) == 0)
        return;
    if (errno == EMFILE)
        fail(shell, xstrdup("no descriptor is left for its remote shell; raise 'ulimit -Hn'"));
    else
        end_try(shell, strerror(errno), true);
}

static bool is_ssh(const struct strings *command)
{
    return command->count > 0 && strcmp(basename(command->items[0]), "ssh") == 0;
}

static struct shell_command login_command(const struct start_settings *settings, const char *host)
{
    struct strings argv = strings_copy(&settings->command);
    /* ssh takes the first value of an option, so the user's own win over these. */
    if (is_ssh(&argv)) {
        strings_add(&argv, "-T");
        strings_add(&argv, "-oBatchMode=yes");
    }
    strings_add(&argv, host);
    return (struct shell_command){.argv = argv, .env = env_copy_own(), .cures = login_cures};
}

void shell_add_pinrun(struct shell_command *command, const char *agent, const char *role)
{
    if (command->keeps_words) {
        const char *words[] = {"/bin/sh", "-c", remote_script, agent, role};
        for (size_t i = 0; i < PIN_COUNT(words); i++)
            strings_add(&command->argv, words[i]);
        return;
    }
    char *script = shell_quote(remote_script), *path = shell_quote(agent);
    /* The usual case, in words that every login shell knows, needs no further sh. */
    char *line =
        xformat("test -x %s && exec %s %s; sh -c %s %s %s", path, path, role, script, path, role);
    strings_add(&command->argv, line);
    free(script);
    free(path);
    free(line);
}

struct shell *shell_start(struct event_base *base, const struct start_settings *settings,
                          const char *host, const struct start_calls *calls, void *context)
{
    struct shell_command command = login_command(settings, host);
    shell_add_pinrun(&command, settings->agent, "--agent");
    struct shell *shell = xcalloc(1, sizeof *shell);
    *shell = (struct shell){.base = base,
                            .settings = settings,
                            .command = command,
                            .calls = calls,
                            .context = context,
                            .session = -1,
                            .output_text = must(evbuffer_new()),
                            .error_text = must(evbuffer_new()),
                            .tick = timer_new(base, on_tick, shell),
                            .retry = timer_new(base, on_retry, shell)};
    if (is_ssh(&settings->command))
        shell->master = ssh_master_take(settings, host);
    timer_start(shell->tick, TICK_MS);
    if (run_command(shell) < 0)
        retry_later(shell);
    return shell;
}

pid_t shell_pid(const struct shell *shell)
{
    return shell->pid;
}

void shell_terminate(struct shell *shell)
{
    child_signal(shell->pid, SIGTERM);
    pin_close(&shell->session);
}

static void end_login(struct shell *shell, int64_t deadline)
{
    if (shell->connected && shell->pid)
        child_await(shell->pid, &shell->errors, deadline);
    if (shell->connected && shell->session >= 0)
        ssh_mux_await(shell->session, deadline);
    child_end(shell->pid);
    pin_close(&shell->session);
    if (deadline == HOST_IS_LOST && has_master(shell))
        ssh_master_end(&shell->master);
}

void shell_destroy(struct shell *shell, int64_t deadline)
{
    if (!shell)
        return;
    end_login(shell, deadline);
    event_close(&shell->output);
    event_close(&shell->errors);
    event_drop(&shell->tick);
    event_drop(&shell->retry);
    strings_clear(&shell->command.argv);
    strings_clear(&shell->command.env);
    free(shell->last_failure);
    evbuffer_free(shell->output_text);
    evbuffer_free(shell->error_text);
    free(shell);
}
