#include "launcher/agent/pause.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/util/exit.h"
#include "launcher/util/signals.h"

enum { ECHO_MS = 1000 };

static void ask_for_echo(struct pause *pause)
{
    pause->awaits_echo = true;
    uplink_send(pause->ranks->up, FRAME_SIGNAL, 0, NULL);
    timer_start(pause->timer, ECHO_MS);
}

static void on_timer(void *context)
{
    struct pause *pause = context;
    if (pause->ranks->launched || !pause->ranks->cores->is_wanted || !pause->head_echoes)
        return;
    if (pause->awaits_echo)
        cores_pause(pause->ranks->cores, true);
    else
        ask_for_echo(pause);
}

static void defer(struct pause *pause, const struct frame *frame)
{
    char *body = xcalloc(frame->length + 1, 1);
    if (frame->length > 0)
        memcpy(body, frame->body, frame->length);
    pause->deferred = xgrow(pause->deferred, pause->ndeferred, sizeof *pause->deferred);
    pause->deferred[pause->ndeferred++] = (struct frame){
        frame->type, frame->host, frame->arg, body, frame->length, json_object_get(frame->json)};
}

static void launch_deferred(struct pause *pause)
{
    ranks_launch(pause->ranks, pause->deferred->json);
    for (size_t i = 0; i < pause->ndeferred; i++) {
        if (i > 0)
            ranks_receive(pause->ranks, &pause->deferred[i]);
        free((char *)pause->deferred[i].body);
        json_object_put(pause->deferred[i].json);
    }
    free(pause->deferred);
    pause->deferred = NULL;
    pause->ndeferred = 0;
}

static void on_granted(void *context)
{
    struct pause *pause = context;
    struct cores *cores = pause->ranks->cores;
    if (pause->ndeferred > 0) {
        launch_deferred(pause);
    } else if (cores->has_waited && pause->head_echoes) {
        pause->owes_grant = true;
        ask_for_echo(pause);
    } else {
        cores_report_grant(cores);
    }
}

void pause_init(struct pause *pause, struct ranks *ranks, bool head_echoes)
{
    *pause = (struct pause){.ranks = ranks,
                            .head_echoes = head_echoes,
                            .timer = timer_new(ranks->base, on_timer, pause)};
    ranks->cores->granted = timer_new(ranks->base, on_granted, pause);
}

static void on_head_running(struct pause *pause)
{
    struct cores *cores = pause->ranks->cores;
    if (pause->owes_grant && cores->is_ready)
        cores_report_grant(cores);
    pause->awaits_echo = pause->owes_grant = false;
    timer_start(pause->timer, ECHO_MS);
    cores_pause(cores, false);
}

static void end_before_launch(struct pause *pause, int signal)
{
    const struct uplink *up = pause->ranks->up;
    cores_release(pause->ranks->cores);
    uplink_fail(up, FAILURE_OF_HOST, EXIT_SIGNAL + signal,
                "the job was ended while it waited for cores");
    uplink_send(up, FRAME_DONE, 0, NULL);
}

/* There is no rank yet to pass it on to. */
static void take_signal(struct pause *pause, int signal)
{
    struct cores *cores = pause->ranks->cores;
    if (signal == SIGTSTP)
        cores_pause(cores, true);
    else if (signal == 0 || signal == SIGCONT)
        on_head_running(pause);
    else if (signal_ends_job(signal) && pause->ndeferred > 0 && cores->is_wanted)
        end_before_launch(pause, signal);
}

bool pause_receive(struct pause *pause, const struct frame *frame)
{
    struct cores *cores = pause->ranks->cores;
    if (frame->type == FRAME_SIGNAL) {
        take_signal(pause, (int)frame->arg);
        return tree_is_echo(frame);
    }
    if (frame->type == FRAME_CLAIM) {
        pause->owes_grant = false;
        on_head_running(pause);
    }
    if (frame->type == FRAME_LAUNCH)
        event_del(cores->granted);
    bool defers = pause->ndeferred > 0 || (frame->type == FRAME_LAUNCH && !cores->is_ready);
    if (defers)
        defer(pause, frame);
    return defers;
}
