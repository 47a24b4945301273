#include "launcher/agent/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/agent/batch_signals.h"
#include "launcher/agent/claim/survey.h"
#include "launcher/agent/pause.h"
#include "launcher/agent/pinctl.h"
#include "launcher/agent/setup/savings.h"
#include "launcher/reach/greeting.h"
#include "launcher/reach/watchdog.h"
#include "launcher/util/exit.h"
#include "libpin/sys/proc.h"

/* Each member is made when its frame comes, and lasts until the process exits: the PMIx library's
 * threads may use the job to the last. */
struct agent {
    struct event_base *base;
    bool remote;
    struct uplink up;
    struct tree *tree;
    struct jobspec jobspec;
    struct cores cores;
    struct survey survey;
    struct part part;
    bool has_part;
    struct ranks ranks;
    struct pause pause;
    struct batch_signals *batch_signals;
    agent_extension *extension;
};

static void set_up(void *context, const struct frame *frame)
{
    struct agent *agent = context;
    struct pin_error err;
    struct strings names = strings_from_json(frame->json, "names");
    if (frame->type != FRAME_SETUP || names.count == 0 ||
        jobspec_from_json(&agent->jobspec, pin_get(frame->json, "brief"), &err) < 0)
        _exit(EXIT_LAUNCHER);
    agent->up.host = (uint32_t)json_object_get_int(pin_get_item(frame->json, "hosts", 0));
    agent->up.name = xstrdup(names.items[0]);
    strings_clear(&names);
    agent->tree = tree_continue(agent->base, frame->json, agent->up.link);
    cores_init(&agent->cores, agent->base, &agent->jobspec, &agent->up);
    survey_init(&agent->survey, &agent->cores);
    agent->ranks = (struct ranks){.base = agent->base,
                                  .up = &agent->up,
                                  .tree = agent->tree,
                                  .part = &agent->part,
                                  .cores = &agent->cores};
    pause_init(&agent->pause, &agent->ranks, pin_get_bool(frame->json, "echoes", NULL));
}

/* The job has picked other hosts, for now. */
static void forget_part(struct agent *agent)
{
    cores_forget_part(&agent->cores);
    part_clear(&agent->part);
    agent->has_part = false;
}

static void receive_with_part(struct agent *agent, const struct frame *frame)
{
    if (pause_receive(&agent->pause, frame))
        return;
    switch (frame->type) {
    case FRAME_PREVIEW:
        savings_tune(&agent->part, agent->part.absent_hardware);
        cores_preview(&agent->cores, &agent->part, frame);
        break;
    case FRAME_CLAIM:
        if (part_can_run(&agent->part, &agent->up))
            cores_claim(&agent->cores, &agent->part, frame);
        break;
    case FRAME_RELEASE:
        cores_release(&agent->cores);
        if (frame->arg == 1)
            forget_part(agent);
        break;
    case FRAME_LAUNCH:
        ranks_launch(&agent->ranks, frame->json);
        break;
    default:
        agent->extension(agent->base, &agent->up, &agent->part, frame);
    }
}

/* An agent with no part, which only passes frames on, ignores what is meant for all. */
static void receive(void *context, const struct frame *frame)
{
    struct agent *agent = context;
    if (agent->ranks.launched && tree_is_echo(frame))
        return;
    if (agent->ranks.launched)
        ranks_receive(&agent->ranks, frame);
    else if (frame->type == FRAME_SURVEY)
        survey_start(&agent->survey);
    else if (agent->has_part)
        receive_with_part(agent, frame);
    else if (frame->type == FRAME_GET_STATUS)
        pinctl_start(agent->base, &agent->jobspec, &agent->up);
    else if (frame->type == FRAME_PART)
        agent->has_part =
            part_init(&agent->part, &agent->jobspec, frame->json, agent->remote, &agent->up) == 0;
}

static void deliver_signal(void *context, int signal)
{
    receive(context, &(struct frame){FRAME_SIGNAL, ALL_HOSTS, .arg = (uint32_t)signal});
}

/* A rank with a terminal may be in a session that the batch system's signals miss. */
static bool holds_signal(const struct agent *agent, const struct frame *frame)
{
    return frame->type == FRAME_SIGNAL && !tree_is_echo(frame) &&
           !agent->ranks.supervisor.terminal &&
           batch_signals_hold(agent->batch_signals, (int)frame->arg);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct agent *agent = context;
    if (!agent->tree) {
        frame_dispatch(frame, set_up, agent);
        return;
    }
    if (frame->host != agent->up.host)
        tree_send(agent->tree, frame);
    if ((frame->host == agent->up.host || frame->host == ALL_HOSTS) && !holds_signal(agent, frame))
        frame_dispatch(frame, receive, agent);
}

/* The head is done, or dead. */
static void on_broken(void *context, const char *why)
{
    struct agent *agent = context;
    if (why == link_robbed) {
        fprintf(stderr, "pinrun: %s\n", why);
        usleep(200000); /* or the end of the link may reach the head before these words do */
    }
    if (agent->tree)
        ranks_clean_up(&agent->ranks);
    tree_destroy(agent->tree);
    _exit(EXIT_SUCCESS);
}

/* Signals for the job come through the head, even when a batch system sends them to everyone. */
static void ignore_job_signals(void)
{
    static const int kept[] = {SIGCHLD, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < PIN_COUNT(kept); i++)
        sigdelset(&blocked, kept[i]);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Whatever a library prints here must not end up in the link, or among the ranks' output. */
static void leave_standard_streams(void)
{
    int null = open("/dev/null", O_RDONLY);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        die("cannot start the agent");
    close(null);
}

__attribute__((noreturn)) static void serve(int in, int out, const char *mark, bool remote,
                                            agent_extension *extension)
{
    static const struct link_calls calls = {on_frame, on_broken};
    static struct agent agent;
    ignore_job_signals();
    if (remote)
        watchdog_fork(out, mark);
    setpgid(0, 0); /* so that it outlives a kill of its parent's group, and clears up */
    if (!remote)
        rank_terminal_keep_streams();
    leave_standard_streams();
    pin_raise_limit(RLIMIT_NOFILE);
    if (mark && greeting_send(out, mark) < 0)
        die("cannot start the agent");
    agent.remote = remote;
    agent.extension = extension;
    agent.base = must(event_base_new());
    agent.batch_signals = batch_signals_create(agent.base, deliver_signal, &agent);
    agent.up.link = link_create(agent.base, in, out, NULL, &calls, &agent);
    if (mark)
        link_use_packets(agent.up.link, mark);
    event_base_dispatch(agent.base);
    die("the agent's event loop failed");
}

void agent_run(int link, bool remote, agent_extension *extension)
{
    serve(link, link, NULL, remote, extension);
}

/* A pipe is opened anew, or a login script's background jobs would find that it does not block. */
static int take_stdout(void)
{
    int out = pin_proc_reopen(STDOUT_FILENO, O_WRONLY);
    return out >= 0 ? out : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
}

void agent_run_remote(agent_extension *extension)
{
    int in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), out = take_stdout();
    if (in < 0 || out < 0)
        die("cannot start the agent");
    char mark[MARK_LENGTH + 1];
    pin_random_token(mark, sizeof mark);
    serve(in, out, mark, true, extension);
}
