#include "launcher/head/acquire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/head/steering.h"
#include "launcher/util/exit.h"

enum { REMINDER_MS = 60000 };

struct ordered_host {
    uint32_t host;
    const char *order;
};

static void send_claim(void *context, size_t position)
{
    const struct acquire *acquire = context;
    const struct acquire_state *state = &acquire->state;
    const struct host_claim *claim = &state->claims[position];
    json_object *turn = PIN_OBJECT({"kill_after", pin_json_int(acquire->world->job->kill_after)},
                                   {"spans_hosts", pin_json_bool(state->nhosts > 1)},
                                   {"standby", pin_json_bool(claim->stage == CLAIM_STANDBY)},
                                   {"obstructed", pin_json_bool(state->obstructed)},
                                   {"overdue", pin_json_int(state->overdue)});
    steering_put_order(acquire->world->job->steering, &turn);
    json_object *json = PIN_OBJECT(
        {"when_full", pin_json_text(pin_when_full_names[state->when_full])}, {"turn", turn});
    tree_send(acquire->world->tree, &(struct frame){FRAME_CLAIM, acquire->hosts[position].host,
                                                    claim->attempt, .json = must(json)});
}

static void send_release(void *context, size_t position)
{
    const struct acquire *acquire = context;
    tree_send(acquire->world->tree,
              &(struct frame){.type = FRAME_RELEASE, .host = acquire->hosts[position].host});
}

static void on_timer(void *context)
{
    struct acquire *acquire = context;
    struct acquire_state *state = &acquire->state;
    acquire_state_tick(state, pin_now());
    timer_start_at(acquire->timer, acquire_state_deadline(state));
    if (state->phase == ACQUIRE_TIMED_OUT)
        ending_fail(acquire->world->ending, FAILURE_OF_HOST, EXIT_FULL,
                    "no free %s within the --wait-timeout of %g s%s; try later%s",
                    job_awaits(acquire->world->job), (double)state->wait_timeout / 1000,
                    acquire->reason,
                    state->when_full == PIN_WHEN_FULL_SHARE || acquire->world->job->mem_per_rank
                        ? ""
                        : ", or use --when-full share");
}

static int by_order(const void *left, const void *right)
{
    const struct ordered_host *one = left, *other = right;
    return strcmp(one->order, other->order);
}

static void claim_planned_hosts(struct acquire *acquire)
{
    const struct world *world = acquire->world;
    const struct plan *plan = &world->plan;
    free(acquire->hosts);
    acquire->hosts = xcalloc(plan->nparts, sizeof *acquire->hosts);
    for (size_t i = 0; i < plan->nparts; i++) {
        size_t host = plan->parts[i].host;
        acquire->hosts[i] =
            (struct ordered_host){(uint32_t)host, world->discovery.orders[host] ?: ""};
        world_send_part(world, &plan->parts[i], plan->nparts);
    }
    qsort(acquire->hosts, plan->nparts, sizeof *acquire->hosts, by_order);
    for (size_t i = 0; i < plan->nparts; i++)
        acquire->positions[acquire->hosts[i].host] = i;
    acquire->absent_hardware = INT32_MAX;
    acquire->state.nhosts = plan->nparts;
    acquire_state_start(&acquire->state);
}

static void move_to_other_hosts(void *context)
{
    struct acquire *acquire = context;
    for (size_t position = 0; position < acquire->state.nhosts; position++) {
        uint32_t host = acquire->hosts[position].host;
        tree_send(acquire->world->tree, &(struct frame){FRAME_RELEASE, host, .arg = 1});
        acquire->positions[host] = acquire->spare_cores[host] = 0;
    }
    if (world_discover(acquire->world, NULL))
        claim_planned_hosts(acquire);
}

static void join_pipeline(void *context, pid_t partner)
{
    struct acquire *acquire = context;
    enum pin_when_full when_full = acquire->state.when_full;
    if (when_full == PIN_WHEN_FULL_SHARE || acquire->state.phase != ACQUIRE_WAITING)
        return;
    output_say(acquire->world->ending->output,
               "the job with pid %d is in the same pipeline, and may not end before this one "
               "runs; %s",
               partner,
               when_full == PIN_WHEN_FULL_WAIT ? "without --when-full wait, they would share cores"
                                               : "so this one waits no longer");
    if (when_full != PIN_WHEN_FULL_WAIT)
        acquire_state_share(&acquire->state);
}

static void begin_waiting(struct acquire *acquire)
{
    acquire->pipeline = (struct pipeline_watch){.found = join_pipeline, .context = acquire};
    pipeline_watch_start(&acquire->pipeline, acquire->world->base);
    acquire->repick = (struct repick){acquire->world, move_to_other_hosts, .context = acquire};
    if (acquire->world->job->pick_hosts)
        repick_start(&acquire->repick);
}

static void end_waiting(struct acquire *acquire)
{
    pipeline_watch_stop(&acquire->pipeline);
    repick_stop(&acquire->repick);
}

static void repeat_claims(void *state)
{
    acquire_state_repeat(state);
}

void acquire_start(struct acquire *acquire, struct world *world)
{
    const struct job *job = world->job;
    *acquire =
        (struct acquire){.state = {0, job->when_full, job->wait_timeout, job->share_after,
                                   send_claim, send_release, .context = acquire},
                         .world = world,
                         .positions = xcalloc(job->hosts.count, sizeof *acquire->positions),
                         .spare_cores = xcalloc(job->hosts.count, sizeof *acquire->spare_cores),
                         .timer = timer_new(world->base, on_timer, acquire)};
    steering_on_promotion(job->steering, repeat_claims, &acquire->state);
    claim_planned_hosts(acquire);
}

void acquire_clear(struct acquire *acquire)
{
    end_waiting(acquire);
    event_drop(&acquire->timer);
    free(acquire->state.claims);
    free(acquire->hosts);
    free(acquire->positions);
    free(acquire->spare_cores);
    free(acquire->reason);
}

static void say_why_it_waits(struct acquire *acquire, const struct frame *frame)
{
    const struct job *job = acquire->world->job;
    bool is_first = !acquire->reason, names_host = job->hosts.count > 1;
    free(acquire->reason);
    acquire->reason = xformat("%s%s: the job %s", names_host ? " on " : "",
                              names_host ? job->hosts.items[frame->host] : "",
                              pin_get_text(frame->json, "text", NULL));
    if (job->detached && pin_get(frame->json, "turn")) /* nobody watches its output */
        return;
    if (acquire->last_said && pin_now() - acquire->last_said < REMINDER_MS)
        return;
    acquire->last_said = pin_now();

    char advice[192] = "not to wait, use --when-full share or fail";
    if (job->mem_per_rank > 0)
        snprintf(advice, sizeof advice,
                 "memory is never shared; not to wait, use --when-full fail");
    else if (job_needs_gpus(job) && job->when_full != PIN_WHEN_FULL_SHARE)
        snprintf(advice, sizeof advice,
                 "other jobs' GPUs are never shared; --when-full share takes one that is in use "
                 "outside Pin, and fail does not wait");
    else if (acquire->state.when_full == PIN_WHEN_FULL_SHARE && job->share_after != NO_LIMIT)
        snprintf(advice, sizeof advice,
                 "GPUs, batch jobs' cores and other users' busy cores are not shared");
    else if (acquire->state.when_full == PIN_WHEN_FULL_SHARE)
        snprintf(advice, sizeof advice, "other jobs' GPUs and batch jobs' cores are never shared");
    else if (job->share_after != NO_LIMIT)
        snprintf(advice, sizeof advice,
                 "after %g s it will share cores, except those that another user is busy on or "
                 "that a limit forbids; PIN_WHEN_FULL=wait, fail or share changes that",
                 (double)job->share_after / 1000);
    output_say(acquire->world->ending->output, "%swaiting for %s%s; %s", is_first ? "" : "still ",
               job_awaits(job), acquire->reason, advice);
}

static struct queue_advice read_advice(json_object *turn)
{
    return (struct queue_advice){
        pin_get_int(turn, "overdue", INT64_MAX, NULL), pin_get_bool(turn, "obstructed", NULL),
        pin_get_bool(turn, "passed", NULL), pin_get_bool(turn, "ready", NULL), turn != NULL};
}

static void take_waiting(struct acquire *acquire, size_t position, const struct frame *frame)
{
    json_object *turn = pin_get(frame->json, "turn");
    if (!acquire_state_waiting(&acquire->state, position, frame->arg, read_advice(turn), pin_now()))
        return;
    if (!acquire->reason)
        begin_waiting(acquire);
    acquire->pipeline.ahead = (size_t)pin_get_int(turn, "ahead", INT32_MAX, NULL);
    say_why_it_waits(acquire, frame);
}

bool acquire_receive(struct acquire *acquire, const struct frame *frame)
{
    struct acquire_state *state = &acquire->state;
    if (frame->type == FRAME_LOST) /* so that it is not picked later */
        discovery_receive(&acquire->world->discovery, frame);
    repick_receive(&acquire->repick, frame);
    size_t position = acquire->positions[frame->host];
    if (acquire->hosts[position].host != frame->host)
        return false;
    if (frame->type == FRAME_GRANTED &&
        acquire_state_granted(state, position, frame->arg, pin_now()))
        acquire->spare_cores[frame->host] =
            (size_t)pin_get_int(frame->json, "spare_cores", PIN_MAX_CPUS, NULL);
    if (frame->type == FRAME_GRANTED)
        acquire->absent_hardware &= (unsigned)pin_get_int(frame->json, "absent", INT32_MAX, NULL);
    if (frame->type == FRAME_WAITING)
        take_waiting(acquire, position, frame);
    timer_start_at(acquire->timer, acquire_state_deadline(state));
    if (state->phase == ACQUIRE_GRANTED)
        end_waiting(acquire);
    if (acquire_state_has_place(state))
        steering_report(acquire->world->job->steering,
                        state->phase == ACQUIRE_GRANTED ? PIN_JOB_RUNNING : PIN_JOB_WAITING);
    return state->phase == ACQUIRE_GRANTED;
}
