#include "launcher/sweep/worker.h"
#include "launcher/agent/follow.h"

#include <stdlib.h>
#include <unistd.h>

#include "launcher/agent/setup/env.h"
#include "launcher/agent/stacks/rank_stacks.h"
#include "launcher/agent/watch/counter.h"
#include "launcher/agent/watch/threads.h"
#include "launcher/sweep/runner.h"
#include "launcher/util/signals.h"
#include "libpin/sys/cgroup.h"

enum {
    IDLE_MS = 500, /* without a task, as when the values' pipe is empty, it gives its cores back */
    AHEAD_MS = 50, /* a task that was sent ahead waits no longer than this */
    SETTLED_MS = 200, /* a task that has run so long is worth telling pind about */
};

struct worker {
    struct uplink up;
    struct part *part;
    struct cores cores;
    struct runner runner;
    struct thread_watch thread_watch;
    struct counter counter;
    struct task next; /* its value is NULL if there is none */
    bool has_worked, leaving;
    struct event *idle, *overdue, *settled;
};

/* Ends the claim as soon as no task runs. The agent then hangs up, having read all that was sent.
 */
static void leave(void *context)
{
    struct worker *worker = context;
    worker->leaving = true;
    event_del(worker->overdue);
    if (runner_is_busy(&worker->runner))
        return;
    event_drop(&worker->thread_watch.timer);
    event_del(worker->cores.granted);
    counter_stop(&worker->counter);
    task_numbers_release(&worker->runner.task_numbers);
    cores_release(&worker->cores);
    uplink_send(&worker->up, FRAME_WORKER_LEAVING, 0, NULL);
}

/* The worker is bound like its tasks, so its own mask shows that a CPU has gone offline. */
static bool has_lost_cpus(const struct worker *worker)
{
    if (!cores_binding(&worker->cores))
        return false;
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    bool lost =
        pin_affinity_get(0, mask) == 0 && !hwloc_bitmap_isequal(mask, worker->runner.whole.cpus);
    hwloc_bitmap_free(mask);
    return lost;
}

/* It does one task whatever pind says, as any job would that had just got its cores. */
static bool must_give_way(struct worker *worker)
{
    if (!worker->has_worked)
        return false;
    /* If pind is gone, the claim of the next worker starts another, which must not be our child. */
    return follow_refresh(&worker->cores) < 0 || worker->cores.ask.gives_way ||
           has_lost_cpus(worker);
}

static void go_on(void *context)
{
    struct worker *worker = context;
    if (runner_is_busy(&worker->runner))
        return;
    event_del(worker->overdue);
    event_del(worker->settled);
    if (worker->leaving || worker->runner.has_disowned || must_give_way(worker)) {
        leave(worker);
    } else if (worker->next.value) {
        worker->has_worked = true;
        event_del(worker->idle);
        timer_start(worker->settled, SETTLED_MS);
        runner_start(&worker->runner, &worker->next);
        task_clear(&worker->next);
    } else {
        timer_start(worker->idle, IDLE_MS);
    }
}

static void on_overdue(void *context)
{
    struct worker *worker = context;
    task_clear(&worker->next);
    uplink_send(&worker->up, FRAME_TASK_RETURNED, 0, NULL);
}

static void on_settled(void *context)
{
    struct worker *worker = context;
    if (!worker->part->jobspec->job.sweep.task_is_job) /* its own agent does that */
        pin_ask_started(&worker->cores.ask, worker->runner.supervisor.pids);
}

/* Without a claim, nothing else would stop the sweep from growing. */
static size_t most_unclaimed_workers(const struct worker *worker)
{
    const struct pin_placement *placement = cores_placement(&worker->cores);
    const struct pin_request *request = &worker->part->request;
    if (cores_claimed(&worker->cores))
        return 0;
    size_t width = 0;
    for (size_t i = 0; i < request->ngroups; i++)
        width += request->groups[i].nranks * MAX(request->groups[i].width, 1);
    int cpus = hwloc_bitmap_weight(placement ? placement->domains->cpus : request->allowed);
    return MAX((size_t)cpus / MAX(width, 1), 1);
}

static void report_grant(const struct worker *worker)
{
    char *cpus = env_cpu_list(cores_placement(&worker->cores) ? &worker->runner.whole : NULL);
    uplink_send(&worker->up, FRAME_WORKER_GRANTED, 0,
                must(PIN_OBJECT({"cpus", pin_json_text(cpus)},
                                {"quota", pin_json_int(pin_cpus_within_quota())},
                                {"most", pin_json_int(most_unclaimed_workers(worker))})));
    free(cpus);
}

static void on_granted(void *context)
{
    struct worker *worker = context;
    struct event_base *base = worker->cores.base;
    const struct job *job = &worker->part->jobspec->job;
    const struct pin_placement *placement = cores_claimed(&worker->cores);
    runner_init(&worker->runner, worker->part, &worker->cores, timer_new(base, go_on, worker));
    if (placement && !job->sweep.task_is_job) {
        worker->thread_watch = (struct thread_watch){.up = &worker->up,
                                                     .part = worker->part,
                                                     .placement = placement,
                                                     .pids = worker->runner.supervisor.pids,
                                                     .bound = cores_binding(&worker->cores)};
        thread_watch_start(&worker->thread_watch, base);
    }
    report_grant(worker);
    worker->counter = (struct counter){.cores = &worker->cores};
    counter_start(&worker->counter);
    counter_update(&worker->counter); /* the head counts the workers that run at a time */
    go_on(worker);
}

static void take_task(struct worker *worker, json_object *json)
{
    worker->next = (struct task){(size_t)pin_get_int(json, "number", INT64_MAX, NULL),
                                 xstrdup(pin_get_text(json, "value", NULL))};
    if (runner_is_busy(&worker->runner))
        timer_start(worker->overdue, AHEAD_MS);
    else
        go_on(worker);
}

static void take_signal(struct worker *worker, int signal)
{
    if (!worker->runner.supervisor.streams && (signal == SIGTSTP || signal == SIGCONT))
        cores_pause(&worker->cores, signal == SIGTSTP);
    runner_signal(&worker->runner, signal);
    if (signal_ends_job(signal))
        leave(worker);
}

static void receive(void *context, const struct frame *frame)
{
    struct worker *worker = context;
    if (frame->type == FRAME_SIGNAL)
        take_signal(worker, (int)frame->arg);
    else if (frame->type == FRAME_GET_STACKS)
        rank_stacks_answer(frame);
    else if (frame->type == FRAME_WORKER_RELEASE)
        leave(worker);
    else if (frame->type == FRAME_WORKER_CREDIT)
        streams_credit(worker->runner.supervisor.streams, WORKER_CREDIT);
    else if (frame->type == FRAME_TASK && !worker->leaving)
        take_task(worker, frame->json);
    else if (frame->type == FRAME_WORKER_CLAIM && !worker->leaving &&
             !worker->runner.supervisor.streams)
        cores_claim(&worker->cores, worker->part, frame);
}

static void on_frame(void *worker, const struct frame *frame)
{
    frame_dispatch(frame, receive, worker);
}

static void on_broken(void *context, const char *why)
{
    (void)why;
    runner_clean_up(&((struct worker *)context)->runner);
    _exit(EXIT_SUCCESS);
}

void worker_run(int socket, struct part *part, const struct uplink *agents)
{
    static const struct link_calls calls = {on_frame, on_broken};
    static struct worker worker;
    setpgid(0, 0); /* so that it outlives a kill of the agent's group, and clears up */
    struct event_base *base = must(event_base_new());
    worker = (struct worker){.up = {link_create(base, socket, socket, NULL, &calls, &worker),
                                    agents->host, agents->name},
                             .part = part,
                             .idle = timer_new(base, leave, &worker),
                             .overdue = timer_new(base, on_overdue, &worker),
                             .settled = timer_new(base, on_settled, &worker)};
    cores_init(&worker.cores, base, part->jobspec, &worker.up);
    worker.cores.granted = timer_new(base, on_granted, &worker);
    event_base_dispatch(base);
    die("a worker's event loop failed");
}
