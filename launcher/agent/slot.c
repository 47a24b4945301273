#include "launcher/agent/slot.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/agent/conduct.h"
#include "launcher/agent/env.h"
#include "launcher/agent/shift.h"
#include "launcher/signals.h"

enum {
    IDLE_MS = 500,    /* without a task, as when the values' pipe is dry, it gives its cores back */
    AHEAD_MS = 50,    /* a task that was sent ahead waits no longer than this */
    SETTLED_MS = 200, /* a task that has run so long is worth telling pind about */
};

struct slot {
    struct uplink up;
    struct part *part;
    struct cores cores;
    struct shift shift;
    struct conduct conduct;
    struct task next; /* its value is NULL if there is none */
    bool has_worked, leaving;
    struct event *idle, *overdue, *settled;
};

/* Ends the claim as soon as no task runs. The agent then hangs up, having read all that was sent.
 */
static EVENT_HANDLER(leave, struct slot, slot)
{
    slot->leaving = true;
    event_del(slot->overdue);
    if (shift_is_busy(&slot->shift))
        return;
    event_drop(&slot->conduct.timer);
    event_del(slot->cores.granted);
    cores_release(&slot->cores);
    uplink_send(&slot->up, FRAME_SLOT_CLOSED, 0, NULL);
}

/* The slot is bound like its tasks, so its own mask shows that a CPU has gone offline. */
static bool has_lost_cpus(const struct slot *slot)
{
    if (!cores_placement(&slot->cores) || slot->cores.ask.pretend)
        return false;
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    bool lost =
        pin_affinity_get(0, mask) == 0 && !hwloc_bitmap_isequal(mask, slot->shift.whole.cpus);
    hwloc_bitmap_free(mask);
    return lost;
}

/* It does one task whatever pind says, as any job would that had just got its cores. */
static bool must_give_way(struct slot *slot)
{
    struct pollfd doorbell = {.fd = slot->cores.ask.reply.connection, .events = POLLIN};
    if (!slot->has_worked)
        return false;
    /* If pind is gone, the claim of the next slot starts another, which must not be our child. */
    return (poll(&doorbell, 1, 0) > 0 && cores_hear_news(&slot->cores) < 0) ||
           slot->cores.ask.gives_way || has_lost_cpus(slot);
}

static EVENT_HANDLER(go_on, struct slot, slot)
{
    if (shift_is_busy(&slot->shift))
        return;
    event_del(slot->overdue);
    event_del(slot->settled);
    if (slot->leaving || slot->shift.has_disowned || must_give_way(slot)) {
        leave_body(slot);
    } else if (slot->next.value) {
        slot->has_worked = true;
        event_del(slot->idle);
        timer_start(slot->settled, SETTLED_MS);
        shift_start(&slot->shift, &slot->next);
        task_clear(&slot->next);
    } else {
        timer_start(slot->idle, IDLE_MS);
    }
}

static EVENT_HANDLER(on_overdue, struct slot, slot)
{
    task_clear(&slot->next);
    uplink_send(&slot->up, FRAME_TASK_RETURNED, 0, NULL);
}

static EVENT_HANDLER(on_settled, struct slot, slot)
{
    if (!slot->part->brief->job.sweep.task_is_job) /* its own agent does that */
        pin_ask_started(&slot->cores.ask, slot->shift.supervisor.pids);
}

/* Without a claim, nothing else would stop the sweep from growing. */
static size_t most_unclaimed_slots(const struct slot *slot)
{
    const struct pin_placement *placement = cores_placement(&slot->cores);
    const struct pin_request *request = &slot->part->request;
    if (placement && !request->floating)
        return 0;
    size_t width = 0;
    for (size_t i = 0; i < request->ngroups; i++)
        width += request->groups[i].nranks * MAX(request->groups[i].width, 1);
    int cpus = hwloc_bitmap_weight(placement ? placement->domains->cpus : request->allowed);
    return MAX((size_t)cpus / MAX(width, 1), 1);
}

static void report_grant(const struct slot *slot)
{
    char *cpus = env_cpu_list(cores_placement(&slot->cores) ? &slot->shift.whole : NULL);
    uplink_send(&slot->up, FRAME_GRANTED, 0,
                must(PIN_OBJECT({"cpus", pin_json_text(cpus)},
                                {"most", pin_json_int(most_unclaimed_slots(slot))})));
    free(cpus);
}

static EVENT_HANDLER(on_granted, struct slot, slot)
{
    struct event_base *base = slot->cores.base;
    const struct job *job = &slot->part->brief->job;
    const struct pin_placement *placement = cores_placement(&slot->cores);
    shift_init(&slot->shift, slot->part, &slot->cores, timer_new(base, go_on, slot));
    if (placement && !job->floating && !job->sweep.task_is_job) {
        slot->conduct = (struct conduct){.up = &slot->up,
                                         .part = slot->part,
                                         .placement = placement,
                                         .pids = slot->shift.supervisor.pids,
                                         .bound = !slot->cores.ask.pretend};
        conduct_watch(&slot->conduct, base);
    }
    report_grant(slot);
    go_on_body(slot);
}

static void take_task(struct slot *slot, json_object *json)
{
    slot->next = (struct task){(size_t)pin_get_int(json, "number", INT64_MAX, NULL),
                               xstrdup(pin_get_text(json, "value", NULL))};
    if (shift_is_busy(&slot->shift))
        timer_start(slot->overdue, AHEAD_MS);
    else
        go_on_body(slot);
}

static void take_signal(struct slot *slot, int signal)
{
    shift_signal(&slot->shift, signal);
    if (signal_ends_job(signal))
        leave_body(slot);
}

static void obey(void *context, const struct frame *frame)
{
    struct slot *slot = context;
    if (frame->type == FRAME_SIGNAL)
        take_signal(slot, (int)frame->arg);
    else if (frame->type == FRAME_RELEASE)
        leave_body(slot);
    else if (frame->type == FRAME_ROOM)
        streams_credit(slot->shift.supervisor.streams, SLOT_CREDIT);
    else if (frame->type == FRAME_TASK && !slot->leaving)
        take_task(slot, frame->json);
    else if (frame->type == FRAME_CLAIM && !slot->leaving && !slot->shift.supervisor.streams)
        cores_claim(&slot->cores, slot->part, frame);
}

static void on_frame(void *slot, const struct frame *frame)
{
    frame_dispatch(frame, obey, slot);
}

static void on_broken(void *context, const char *why)
{
    (void)why;
    shift_clear_away(&((struct slot *)context)->shift);
    _exit(EXIT_SUCCESS);
}

void slot_run(int socket, struct part *part, const struct uplink *agents)
{
    static const struct link_calls calls = {on_frame, on_broken};
    static struct slot slot;
    setpgid(0, 0); /* so that it outlives a kill of the agent's group, and clears up */
    struct event_base *base = must(event_base_new());
    slot = (struct slot){
        .up = {link_create(base, socket, socket, NULL, &calls, &slot), agents->host, agents->name},
        .part = part,
        .idle = timer_new(base, leave, &slot),
        .overdue = timer_new(base, on_overdue, &slot),
        .settled = timer_new(base, on_settled, &slot)};
    cores_init(&slot.cores, base, part->brief, &slot.up);
    slot.cores.granted = timer_new(base, on_granted, &slot);
    event_base_dispatch(base);
    die("a slot's event loop failed");
}
