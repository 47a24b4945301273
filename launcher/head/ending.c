#include "launcher/head/ending.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "launcher/util/exit.h"
#include "launcher/util/signals.h"

/* For hosts to report that nothing is left; or for a reader, before the user is told of it. */
enum { FAREWELL_MS = 5000 };

static void enter(struct ending *ending, enum stage stage, int64_t for_how_long)
{
    ending->stage = stage;
    event_del(ending->timer);
    timer_start(ending->timer, for_how_long);
    if (stage >= STAGE_OVER)
        event_active(ending->news, EV_TIMEOUT, 0);
}

static void ask(struct ending *ending, int signal, int64_t kill_after)
{
    world_trees_signal(ending->world_trees, signal);
    world_trees_signal(ending->world_trees, SIGCONT); /* a stopped rank could not act on it */
    if (ending->stage < STAGE_ASKED)
        enter(ending, STAGE_ASKED, kill_after);
}

void ending_kill(struct ending *ending)
{
    if (ending->stage >= STAGE_KILLED)
        return;
    world_trees_signal(ending->world_trees, SIGKILL);
    enter(ending, STAGE_KILLED, FAREWELL_MS);
}

void ending_complete(struct ending *ending)
{
    if (ending->stage < STAGE_OVER)
        enter(ending, STAGE_OVER, ending->interrupted ? FAREWELL_MS : -1);
}

static void decide(struct ending *ending, int status)
{
    if (!ending->decided)
        ending->status = status;
    ending->decided = true;
}

static void name_slow_reader(const struct ending *ending)
{
    output_say(ending->output,
               "the job has ended, but %s of its output wait for their reader; another SIGINT or "
               "SIGTERM drops them",
               pin_size_text((int64_t)output_queued(ending->output)).text);
}

static void on_timer(void *context)
{
    struct ending *ending = context;
    if (ending->stage == STAGE_GRACE) {
        ask(ending, SIGTERM, FAILURE_TERM_MS);
    } else if (ending->stage == STAGE_ASKED) {
        ending_kill(ending);
    } else if (ending->stage == STAGE_KILLED) {
        output_say(ending->output, "some hosts have not reported the end of their ranks, and will "
                                   "kill them when they notice that pinrun is gone");
        decide(ending, EXIT_SIGNAL + SIGKILL);
        ending_complete(ending);
    } else {
        name_slow_reader(ending);
    }
}

void ending_init(struct ending *ending, struct event_base *base,
                 const struct world_trees *world_trees, struct output *output, struct event *news)
{
    *ending = (struct ending){.world_trees = world_trees,
                              .output = output,
                              .news = news,
                              .timer = timer_new(base, on_timer, ending)};
}

void ending_clear(struct ending *ending)
{
    event_drop(&ending->timer);
}

void ending_fail(struct ending *ending, enum failure kind, int status, const char *format, ...)
{
    bool ends_ranks = ending->stage == STAGE_RUNNING && kind != FAILURE_TOLERATED;
    if (format && (!ending->decided || ends_ranks)) {
        char text[2048];
        va_list args;
        va_start(args, format);
        vsnprintf(text, sizeof text, format, args);
        va_end(args);
        output_say(ending->output, "%s", text);
    }
    decide(ending, status);
    if (ending->stage == STAGE_BEFORE_LAUNCH)
        ending_complete(ending);
    else if (ends_ranks && kind == FAILURE_OF_RANK)
        enter(ending, STAGE_GRACE, FAILURE_GRACE_MS);
    else if (ends_ranks)
        ask(ending, SIGTERM, FAILURE_TERM_MS);
}

void ending_interrupt(struct ending *ending, int signal, int64_t kill_after)
{
    bool is_first = !ending->interrupted;
    ending->interrupted = true;
    if (ending->stage == STAGE_OVER && is_first) {
        name_slow_reader(ending);
    } else if (ending->stage == STAGE_BEFORE_LAUNCH || ending->stage == STAGE_OVER) {
        decide(ending, EXIT_SIGNAL + signal);
        output_abandon(ending->output);
        enter(ending, STAGE_ABANDONED, -1);
    } else if (ending->stage < STAGE_KILLED) {
        ask(ending, signal, kill_after);
    }
}
