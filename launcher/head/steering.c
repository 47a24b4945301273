#include "launcher/head/steering.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/detach/detach.h"
#include "launcher/head/recorder.h"
#include "launcher/util/signals.h"
#include "libpin/sys/user.h"

struct steering {
    const struct job *job;
    struct ending *ending;
    int control;
    off_t offset;
    struct event *continued, *announcement;
    int64_t promoted; /* time of day in microseconds, or 0 */
    event_handler *ask_again;
    void *context;

    /* As the file has them. */
    enum pin_job_state state;
    int64_t reported_promotion;
};

static void send_signal(struct steering *steering, json_object *request)
{
    struct ending *ending = steering->ending;
    int signal = (int)pin_get_int(request, "signal", SIGRTMAX, NULL);
    uid_t uid = (uid_t)pin_get_int(request, "uid", UINT32_MAX, NULL);
    if (!signal_ends_job(signal)) {
        world_trees_signal(ending->world_trees, signal);
        return;
    }
    recorder_note_cancel(steering->job->recorder);
    output_say(ending->output, "the job was cancelled by %s", pin_user_name(uid).text);
    ending_interrupt(ending, signal, signal == SIGKILL ? 0 : steering->job->kill_after);
    if (signal == SIGKILL && ending->state.stage == STAGE_SIGNALLED)
        ending_kill(ending);
}

static void promote(struct steering *steering, json_object *request)
{
    steering->promoted = pin_get_int(request, "time", INT64_MAX / 4, NULL);
    if (steering->ask_again && steering->ending->state.stage <= STAGE_RUNNING)
        steering->ask_again(steering->context);
}

static void read_requests(void *context)
{
    static const struct {
        const char *name;
        void (*carry_out)(struct steering *, json_object *);
    } requests[] = {{"signal", send_signal}, {"promote", promote}};
    struct steering *steering = context;
    for (json_object *line; (line = pin_control_read(steering->control, &steering->offset));) {
        for (size_t i = 0; i < PIN_COUNT(requests); i++) {
            if (strcmp(pin_get_text(line, "request", NULL), requests[i].name) == 0)
                requests[i].carry_out(steering, line);
        }
        json_object_put(line);
    }
}

/* The user's process shows the warnings that are in the output file by then. */
static void announce(void *context)
{
    struct steering *steering = context;
    if (steering->state == PIN_JOB_WAITING && output_queued(steering->ending->output) > 0) {
        timer_start(steering->announcement, 1);
        return;
    }
    struct pin_error err;
    if (recorder_flush(steering->job->recorder, &err) < 0)
        fprintf(stderr, "pinrun: warning: the job's status may be lost: %s\n",
                pin_make_printable(err.text));
    detach_announce(steering->job->detached, steering->state);
}

struct steering *steering_create(const struct job *job, struct event_base *base,
                                 struct ending *ending)
{
    if (!job->is_outermost)
        return NULL;
    struct steering *steering = xcalloc(1, sizeof *steering);
    *steering =
        (struct steering){.job = job,
                          .ending = ending,
                          .continued = watch_new(base, SIGCONT, EV_SIGNAL, read_requests, steering),
                          .announcement = timer_new(base, announce, steering)};
    event_add(steering->continued, NULL);
    char id[PIN_NAME_SIZE];
    pin_job_id(id);
    steering->control = pin_control_create(
        PIN_OBJECT({"id", pin_json_text(id)}, {"name", pin_json_text(job->name)}));
    if (steering->control < 0 && job->detached)
        die("cannot detach, as the file through which pinctl reaches the job cannot be made");
    return steering;
}

/* A sweep may have nothing to do, and a job can end before it has been announced. */
bool steering_was_refused(const struct steering *steering, int status)
{
    return steering && steering->job->detached && status != 0 &&
           steering->state == PIN_JOB_STARTING;
}

void steering_destroy(struct steering *steering, int status)
{
    if (!steering)
        return;
    if (steering->job->detached && !steering_was_refused(steering, status))
        detach_announce(steering->job->detached, PIN_JOB_RUNNING);
    pin_control_append(steering->control, PIN_OBJECT({"status", pin_json_int(status)}));
    event_drop(&steering->continued);
    event_drop(&steering->announcement);
    free(steering);
}

void steering_on_promotion(struct steering *steering, event_handler *ask_again, void *context)
{
    if (!steering)
        return;
    steering->ask_again = ask_again;
    steering->context = context;
}

void steering_put_order(const struct steering *steering, json_object **turn)
{
    if (steering && steering->job->detached)
        pin_json_put(turn, "detached", pin_json_int(steering->job->detached->time));
    if (steering && steering->promoted)
        pin_json_put(turn, "promoted", pin_json_int(steering->promoted));
}

void steering_report(struct steering *steering, enum pin_job_state state)
{
    if (!steering || steering->ending->state.stage > STAGE_RUNNING ||
        (state == steering->state && steering->promoted == steering->reported_promotion))
        return;
    bool is_first = steering->state == PIN_JOB_STARTING;
    steering->state = state;
    steering->reported_promotion = steering->promoted;
    pin_control_append(steering->control,
                       PIN_OBJECT({"state", pin_json_text(pin_job_state_names[state])},
                                  {"promoted", pin_json_int(steering->promoted)}));
    if (is_first && steering->job->detached)
        announce(steering);
}
