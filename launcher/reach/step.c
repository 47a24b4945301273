#include "launcher/reach/step.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "launcher/reach/callback.h"
#include "launcher/reach/child.h"
#include "launcher/reach/greeting.h"
#include "launcher/reach/starter.h"
#include "launcher/reach/step_tasks.h"

struct step {
    struct step_settings settings;
    struct step_tasks *tasks;
    const struct cure *cures;
    pid_t pid;
    struct event *output, *errors, *deadline;
    struct evbuffer *output_text, *error_text;
    bool is_settled; /* no task is awaited; until then, stderr only serves to explain a failure */
    uint32_t host;   /* any of its hosts, in whose name it prints */
};

static void on_settled(void *context)
{
    struct step *step = context;
    step->is_settled = true;
    event_del(step->deadline);
    evbuffer_drain(step->error_text, SIZE_MAX);
}

static void on_errors(void *context)
{
    struct step *step = context;
    const struct invitation_calls *calls = step->settings.calls;
    if (!child_read(&step->errors, step->error_text) || !step->is_settled)
        return;
    calls->printed(calls->context, step->host, buffer_bytes(step->error_text),
                   evbuffer_get_length(step->error_text));
    evbuffer_drain(step->error_text, SIZE_MAX);
}

static void give_up(struct step *step, const char *if_silent)
{
    child_read(&step->errors, step->error_text);
    char *cause = cure_find_cause(step->cures, step->error_text);
    char *why = xformat("cannot start Pin there (%.200s); %s", cause ?: if_silent,
                        cure_for(step->cures, cause ?: "")->cure);
    step_tasks_lose_rest(step->tasks, why);
    free(why);
    free(cause);
}

static void on_deadline(void *step)
{
    give_up(step, "no answer in the time that PIN_CONNECT_TIMEOUT gives");
}

static void take_line(struct step *step, const char *line)
{
    const char *reason = strstr(line, TASK_FAILED);
    if (reason) {
        step_tasks_lose_one(step->tasks, reason + strlen(TASK_FAILED));
    } else if (strstr(line, GREETING_WORD NO_AGENT)) {
        char *why = xformat(NOT_INSTALLED, step->settings.start->agent);
        step_tasks_lose_one(step->tasks, why);
        free(why);
    }
}

static void on_output(void *context)
{
    struct step *step = context;
    child_read(&step->output, step->output_text);
    for (char *line; (line = evbuffer_readln(step->output_text, NULL, EVBUFFER_EOL_ANY));
         free(line))
        take_line(step, line);
    if (!step->output && !step->is_settled)
        give_up(step, "no reason given");
}

/* Returns the end to write to. */
static int open_pipe(struct step *step, struct event **event, event_handler *handler)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        die("cannot ask the batch system for tasks");
    evutil_make_socket_nonblocking(ends[0]);
    *event = watch_new(step->settings.base, ends[0], EV_READ, handler, step);
    event_add(*event, NULL);
    return ends[1];
}

static void run_command(struct step *step, const struct strings *hosts)
{
    const struct start_settings *start = step->settings.start;
    struct shell_command command = start->batch_starter->step(step->settings.batch_state, hosts);
    shell_add_pinrun(&command, start->agent, CALLBACK_OPTION);
    step_tasks_export(step->tasks, &command.env);
    int output = open_pipe(step, &step->output, on_output);
    int errors = open_pipe(step, &step->errors, on_errors);
    step->cures = command.cures;
    step->pid = child_run(command.argv.items, command.env.items, -1, output, errors);
    if (step->pid < 0)
        die("cannot ask the batch system for tasks");
    close(output);
    close(errors);
    strings_clear(&command.argv);
    strings_clear(&command.env);
}

/* The batch system's name for the head's host, if the step is to have an idle task there. */
static const char *own_host(const struct step_settings *settings)
{
    const struct batch_starter *batch = settings->start->batch_starter;
    return settings->variables && batch->step_variables ? getenv(batch->host_variable) : NULL;
}

struct step *step_start(const struct step_settings *settings, const struct strings *hosts)
{
    struct step *step = xcalloc(1, sizeof *step);
    *step = (struct step){.settings = *settings,
                          .deadline = timer_new(settings->base, on_deadline, step),
                          .output_text = must(evbuffer_new()),
                          .error_text = must(evbuffer_new())};
    struct strings all = strings_copy(hosts);
    const char *own = own_host(settings);
    if (own && !strings_match(&all, own))
        strings_add(&all, own);
    pin_raise_limit(RLIMIT_NOFILE); /* every task calls here first */
    step->tasks = step_tasks_create(settings, &all, own, on_settled, step);
    run_command(step, &all);
    /* Before the time is up for its hosts, as only the command can say why. */
    timer_start(step->deadline, settings->start->connect_timeout / 20 * 19);
    strings_clear(&all);
    return step;
}

bool step_invite(struct step *step, const struct invitation *invitation)
{
    step->host = invitation->host;
    return step_tasks_invite(step->tasks, invitation);
}

pid_t step_pid(const struct step *step)
{
    return step->pid;
}

void step_destroy(struct step *step, int64_t deadline)
{
    bool has_begun = step_tasks_any_called(step->tasks);
    step_tasks_destroy(step->tasks);
    if (has_begun)
        child_await(step->pid, &step->errors, deadline);
    child_end(step->pid);
    event_close(&step->output);
    event_close(&step->errors);
    event_drop(&step->deadline);
    evbuffer_free(step->output_text);
    evbuffer_free(step->error_text);
    free(step);
}
