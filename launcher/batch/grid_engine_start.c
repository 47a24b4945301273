/* Starts agents as tasks of the Grid Engine job, with a `qrsh -inherit` for each. They call back,
 * since qrsh deadlocks when much passes both ways. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/batch/grid_engine.h"
#include "launcher/reach/callback.h"
#include "launcher/reach/child.h"
#include "launcher/reach/greeting.h"

#define TASK_BEGINS GREETING_WORD "task"

/* The invitation comes on stdin: Grid Engine keeps a task's variables where all can read them. */
static const char take_invitation[] = "echo " TASK_BEGINS "; read -r " INVITATION_VARIABLE
                                      "; export " INVITATION_VARIABLE "; exec \"$@\"";

/* A task has the environment of the submission, without the modules that the script loaded. */
static const char *const passed_on[] = {"PATH", "LD_LIBRARY_PATH"};

enum { RETRY_MS = 100, RETRYING_MS = 3000, EXIT_MS = 2000 };

struct task {
    struct grid_engine *engine;
    uint32_t host;
    char *name, *invitation;
    int64_t asked;
    struct event *retry;

    /* The present try. */
    pid_t qrsh;
    struct event *output; /* with its stderr */
    struct evbuffer *text;
    bool has_begun;
    char *cause; /* the first line that qrsh itself printed, or NULL */
};

struct grid_engine {
    struct event_base *base;
    const struct start_settings *settings;
    const struct invitation_calls *calls;
    char *qrsh;
    struct task **tasks;
    size_t ntasks;
};

/* Takes over `why`. It has no effect if the agent has called. */
static void refuse_task(const struct task *task, char *why, bool try_shell)
{
    const struct invitation_calls *calls = task->engine->calls;
    calls->refused(calls->context, task->host, why, try_shell);
    free(why);
}

/* A host runs a task for each slot, and frees a slot only some time after its task has ended. */
static void on_rejected(struct task *task)
{
    if (!grid_engine_controls_slaves())
        refuse_task(task, xstrdup("its parallel environment lacks control_slaves"), true);
    else if (pin_now() - task->asked < RETRYING_MS)
        timer_start(task->retry, RETRY_MS);
    else
        refuse_task(task,
                    xstrdup("it takes no task there: that host is not the job's, or each of the "
                            "job's slots there has a launch already"),
                    true);
}

static void on_hang_up(struct task *task)
{
    child_end(task->qrsh);
    task->qrsh = 0;
    if (task->has_begun)
        refuse_task(task, xstrdup("its task there ended without calling back"), true);
    else if (task->cause && strstr(task->cause, "didn't accept task"))
        on_rejected(task);
    else
        refuse_task(task, xformat("qrsh failed (%.200s)", task->cause ?: "no reason given"), true);
    replace_text(&task->cause, NULL);
}

static void take_line(struct task *task, const char *line)
{
    const struct invitation_calls *calls = task->engine->calls;
    if (strstr(line, TASK_BEGINS)) {
        task->has_begun = true;
    } else if (strstr(line, GREETING_WORD NO_AGENT)) {
        refuse_task(task, xformat(NOT_INSTALLED, task->engine->settings->agent), false);
    } else if (*line && task->has_begun) {
        calls->printed(calls->context, task->host, line, strlen(line));
        calls->printed(calls->context, task->host, "\n", 1);
    } else if (*line && !task->cause) {
        task->cause = xstrdup(line);
    }
}

static void on_output(void *context)
{
    struct task *task = context;
    child_read(&task->output, task->text);
    if (!task->output)
        evbuffer_add(task->text, "\n", 1);
    for (char *line; (line = evbuffer_readln(task->text, NULL, EVBUFFER_EOL_ANY)); free(line))
        take_line(task, line);
    if (!task->output)
        on_hang_up(task);
}

static struct strings qrsh_command(const struct task *task)
{
    struct shell_command command = {.keeps_words = true};
    strings_add(&command.argv, task->engine->qrsh);
    strings_add_all(&command.argv, split_words("-inherit -noshell"));
    for (size_t i = 0; i < PIN_COUNT(passed_on); i++) {
        if (getenv(passed_on[i])) {
            strings_add(&command.argv, "-v");
            strings_add(&command.argv, passed_on[i]);
        }
    }
    const char *words[] = {task->name, "/bin/sh", "-c", take_invitation, "sh"};
    for (size_t i = 0; i < PIN_COUNT(words); i++)
        strings_add(&command.argv, words[i]);
    shell_add_pinrun(&command, task->engine->settings->agent, CALLBACK_OPTION);
    return command.argv;
}

static void run_qrsh(void *context)
{
    struct task *task = context;
    struct strings argv = qrsh_command(task);
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0 ||
        dprintf(input[1], "%s\n", task->invitation) < 0 ||
        (task->qrsh = child_run(argv.items, environ, input[0], output[1], output[1])) < 0)
        die("cannot ask Grid Engine for a task");
    close(input[0]);
    close(input[1]);
    close(output[1]);
    strings_clear(&argv);
    evutil_make_socket_nonblocking(output[0]);
    task->output = watch_new(task->engine->base, output[0], EV_READ, on_output, task);
    event_add(task->output, NULL);
}

static void spawn(void *state, const struct invitation *invitation,
                  const struct invitation_calls *calls)
{
    struct grid_engine *engine = state;
    struct task *task = xcalloc(1, sizeof *task);
    char here[256];
    gethostname(here, sizeof here);
    *task = (struct task){.engine = engine,
                          .host = invitation->host,
                          .name = xstrdup(invitation->name),
                          .invitation =
                              xformat("%s,%s", invitation->address ?: here, invitation->ticket),
                          .asked = pin_now(),
                          .retry = timer_new(engine->base, run_qrsh, task),
                          .text = must(evbuffer_new())};
    engine->calls = calls;
    engine->tasks = xgrow(engine->tasks, engine->ntasks, sizeof *engine->tasks);
    engine->tasks[engine->ntasks++] = task;
    pin_raise_limit(RLIMIT_NOFILE); /* every task has a pipe here */
    run_qrsh(task);
}

static bool has_process(void *state, pid_t pid)
{
    const struct grid_engine *engine = state;
    for (size_t i = 0; i < engine->ntasks; i++) {
        if (engine->tasks[i]->qrsh == pid)
            return true;
    }
    return false;
}

static void *create(struct event_base *base, const struct start_settings *settings)
{
    char *qrsh = grid_engine_find_command("qrsh");
    if (!qrsh)
        return NULL;
    struct grid_engine *engine = xcalloc(1, sizeof *engine);
    *engine = (struct grid_engine){.base = base, .settings = settings, .qrsh = qrsh};
    return engine;
}

/* Grid Engine kills the task of a qrsh that is gone, and would account for it as failed. */
static void destroy_task(struct task *task, int64_t deadline)
{
    if (task->has_begun)
        child_await(task->qrsh, &task->output, deadline);
    child_end(task->qrsh);
    event_close(&task->output);
    event_drop(&task->retry);
    evbuffer_free(task->text);
    free(task->name);
    free(task->invitation);
    free(task->cause);
    free(task);
}

static void destroy(void *state)
{
    struct grid_engine *engine = state;
    int64_t deadline = pin_now() + EXIT_MS;
    for (size_t i = 0; i < engine->ntasks; i++)
        destroy_task(engine->tasks[i], deadline);
    free(engine->tasks);
    free(engine->qrsh);
    free(engine);
}

const struct batch_starter grid_engine_starter = {.name = "Grid Engine",
                                                  .create = create,
                                                  .destroy = destroy,
                                                  .spawn = spawn,
                                                  .has_process = has_process};
