#include "launcher/head/ending.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { STACKS_MS = 20000 }; /* the most by which stacks put off a time limit */

static void carry_out(struct ending *ending, struct ending_step step)
{
    if (step.signal)
        world_trees_signal(ending->world_trees, step.signal);
    if (step.signal && step.signal != SIGKILL) /* a stopped rank could not act on it */
        world_trees_signal(ending->world_trees, SIGCONT);

    if (step.notice == NOTICE_SILENT_HOSTS)
        output_say(ending->output, "some hosts have not reported the end of their ranks, and will "
                                   "kill them when they notice that pinrun is gone");
    else if (step.notice == NOTICE_SLOW_READER)
        output_say(ending->output,
                   "the job has ended, but %s of its output wait for their reader; another SIGINT "
                   "or SIGTERM drops them",
                   pin_size_text((int64_t)output_queued(ending->output)).text);
    else if (step.notice == NOTICE_OUTPUT_DROPPED)
        output_abandon(ending->output);

    timer_start_at(ending->timer, ending->state.deadline);
    if (step.signal || ending->state.stage >= STAGE_OVER)
        event_active(ending->changed, EV_TIMEOUT, 0);
}

static void on_timer(void *context)
{
    struct ending *ending = context;
    carry_out(ending, ending_state_tick(&ending->state, pin_now()));
}

void ending_init(struct ending *ending, struct event_base *base, struct world_trees *world_trees,
                 struct output *output, struct event *changed)
{
    *ending = (struct ending){.world_trees = world_trees,
                              .output = output,
                              .changed = changed,
                              .timer = timer_new(base, on_timer, ending)};
}

void ending_clear(struct ending *ending)
{
    stack_queries_clear(&ending->stacks);
    event_drop(&ending->timer);
}

void ending_fail(struct ending *ending, enum failure kind, int status, const char *format, ...)
{
    struct ending_step step = ending_state_fail(&ending->state, kind, status, pin_now());
    if (format && step.notice == NOTICE_FAILURE) {
        char text[2048];
        va_list args;
        va_start(args, format);
        vsnprintf(text, sizeof text, format, args);
        va_end(args);
        output_say(ending->output, "%s", text);
        if (!*ending->reason)
            snprintf(ending->reason, sizeof ending->reason, "%s", text);
    }
    carry_out(ending, step);
}

void ending_interrupt(struct ending *ending, int signal, int64_t kill_after)
{
    carry_out(ending, ending_state_interrupt(&ending->state, signal, kill_after, pin_now()));
}

void ending_kill(struct ending *ending)
{
    carry_out(ending, ending_state_kill(&ending->state, pin_now()));
}

static void on_stacks(void *context, const char *text, bool is_complete)
{
    (void)is_complete;
    struct ending *ending = context;
    if (*text)
        output_say(ending->output, "its stacks, innermost call first:");
    output_add_remark(ending->output, text, strlen(text));
    if (ending->state.stage < STAGE_OVER)
        ending_interrupt(ending, SIGTERM, ending->kill_after);
}

/* Without wire-up, only the hosts can tell whether the job uses MPI. */
void ending_time_out(struct ending *ending, const struct job *job, bool is_mpi)
{
    bool is_wanted = job_shows_stacks_at_timeout(job, is_mpi);
    ending->kill_after = job->kill_after;
    if ((is_wanted || job->no_wireup) && ending->state.stage == STAGE_RUNNING)
        stack_query_start(&ending->stacks, is_wanted ? STACKS_ON_SCREEN : STACKS_IF_MPI, STACKS_MS,
                          on_stacks, ending);
    else
        ending_interrupt(ending, SIGTERM, job->kill_after);
}

void ending_complete(struct ending *ending)
{
    if (ending->state.stage >= STAGE_OVER)
        return;
    ending_state_complete(&ending->state, pin_now());
    carry_out(ending, (struct ending_step){0});
}
