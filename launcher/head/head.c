#include "launcher/head/head.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/head/recorder.h"
#include "launcher/head/signals.h"
#include "launcher/head/stack_server.h"
#include "launcher/head/steering.h"
#include "launcher/job/jobspec.h"
#include "launcher/util/exit.h"

struct head {
    const struct mode *mode;
    void *self;            /* the mode's */
    struct event *changed; /* made active by the output, the ending and the mode */
    struct output output;
    bool has_lost_output;
    struct world_trees world_trees;
    struct ending ending;
    struct signals signals;
    struct stack_server stack_server;
    struct world first;
};

static void check_output(struct head *head)
{
    if (head->ending.state.stage == STAGE_OVER && output_queued(&head->output) == 0)
        output_check(&head->output);
    int problem = output_failure(&head->output);
    if (!problem || head->has_lost_output)
        return;
    head->has_lost_output = true;
    if (problem == EPIPE) { /* as in `pinrun ... | head` */
        ending_fail(&head->ending, FAILURE_ON_PURPOSE, EXIT_SIGNAL + SIGPIPE, NULL);
        return;
    }
    output_say(&head->output, "cannot write the job's output: %s; send it elsewhere",
               strerror(problem));
    ending_fail(&head->ending, FAILURE_ON_PURPOSE, EXIT_LAUNCHER, NULL);
}

static void on_change(void *context)
{
    struct head *head = context;
    if (head->mode->resume)
        head->mode->resume(head->self);
    check_output(head);
    enum stage stage = head->ending.state.stage;
    if (stage == STAGE_ABANDONED || (stage == STAGE_OVER && output_queued(&head->output) == 0))
        event_base_loopbreak(head->first.base);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct head *head = context;
    head->mode->receive(head->self, frame);
    recorder_receive(head->first.job->recorder, &head->first, frame);
}

/* epoll refuses regular files, which any of the standard streams may be. */
static struct event_base *make_loop(void)
{
    struct event_config *config = must(event_config_new());
    event_config_require_features(config, EV_FEATURE_FDS);
    struct event_base *base = must(event_base_new_with_config(config));
    event_config_free(config);
    return base;
}

int head_run(struct job *job, const struct mode *mode, void *self)
{
    struct pin_error err;
    json_object *jobspec = jobspec_to_json(job, &err);
    if (!jobspec) {
        fprintf(stderr, "pinrun: %s\n", err.text);
        return EXIT_LAUNCHER;
    }
    struct head head = {
        .mode = mode,
        .self = self,
        .first = {.job = job, .ending = &head.ending, .receive = on_frame, .context = &head}};
    local_fork(&head.first.local, job);

    struct event_base *base = head.first.base = make_loop();
    head.changed = timer_new(base, on_change, &head);
    output_init(&head.output, base, head.changed);
    ending_init(&head.ending, base, &head.world_trees, &head.output, head.changed);
    head.ending.stacks =
        (struct stack_queries){base, &head.output, mode->ask_for_stacks, .mode = self};
    if (mode->ask_for_stacks)
        stack_server_start(&head.stack_server, &head.ending.stacks);
    signals_init(&head.signals, base, &head.ending, job->kill_after);
    job->steering = steering_create(job, base, &head.ending);
    world_init(&head.first, jobspec);
    job->recorder = recorder_create(&head.first);

    mode->start(self, &head.first);
    event_base_dispatch(base);
    int status = mode->finish(self, head.ending.state.status);
    local_kill(&head.first.local);
    if (steering_was_refused(job->steering, status))
        recorder_note_refusal(job->recorder);
    recorder_end(job->recorder, status);

    world_clear(&head.first);
    recorder_destroy(job->recorder);
    job->recorder = NULL;
    free(head.world_trees.trees);
    steering_destroy(job->steering, status);
    stack_server_clear(&head.stack_server);
    signals_clear(&head.signals);
    ending_clear(&head.ending);
    output_clear(&head.output);
    event_drop(&head.changed);
    event_base_free(base);
    signals_pass_on_interrupt(&head.signals, status);
    return status;
}
