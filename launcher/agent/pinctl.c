#include "launcher/agent/pinctl.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/util/exit.h"

struct call {
    const struct uplink *up;
    pid_t pid;
    struct event *readable; /* its stdout */
    struct evbuffer *output;
    int messages; /* a file with its stderr */
};

static void call_destroy(struct call *call)
{
    event_close(&call->readable);
    evbuffer_free(call->output);
    close(call->messages);
    free(call);
}

static void on_output(void *context)
{
    struct call *call = context;
    if (buffer_read(call->output, event_get_fd(call->readable)) > 0)
        return;
    int status = 0;
    waitpid(call->pid, &status, 0);
    status = WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    char messages[16384] = "";
    if (pread(call->messages, messages, sizeof messages - 1, 0) < 0)
        die("cannot read pinctl's messages");
    evbuffer_add(call->output, "", 1);
    uplink_send(call->up, FRAME_STATUS, 0,
                must(PIN_OBJECT({"status", pin_json_int(status)},
                                {"output", pin_json_text(buffer_bytes(call->output))},
                                {"messages", pin_json_text(messages)})));
    call_destroy(call);
}

/* Returns 0 or an errno. The agent blocks the signals that should end pinctl. */
static int spawn(struct call *call, const char *path, char *const argv[], int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, call->messages, STDERR_FILENO);
    int problem = posix_spawn(&call->pid, path, &actions, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return problem;
}

void pinctl_start(struct event_base *base, const struct jobspec *jobspec, const struct uplink *up)
{
    int ends[2], messages = memfd_create("messages", MFD_CLOEXEC);
    if (messages < 0 || pipe2(ends, O_CLOEXEC) < 0)
        die("cannot run pinctl");
    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){.up = up,
                          .readable = watch_new(base, ends[0], EV_READ, on_output, call),
                          .output = must(evbuffer_new()),
                          .messages = messages};
    char *own = xown_program();
    char *path = xformat("%.*s/pinctl", (int)(strrchr(own, '/') - own), own);
    int problem = spawn(call, path, jobspec->job.segments->argv.items, ends[1]);
    close(ends[1]);
    if (problem) {
        char *text =
            xformat("cannot run %s: %s; install it beside pinrun", path, strerror(problem));
        uplink_send(up, FRAME_LOST, 0, must(PIN_OBJECT({"text", pin_json_text(text)})));
        free(text);
        call_destroy(call);
    } else {
        event_add(call->readable, NULL);
    }
    free(path);
    free(own);
}
