#include "launcher/sweep/pool.h"

#include <stdlib.h>

#include "launcher/head/steering.h"
#include "launcher/util/exit.h"

/* A refusal may end without any notice, as when drained cores are resumed. */
enum { RETRY_MS = 5000 };

struct pool_host {
    size_t held, most;
    bool asking, answered;
    bool has_daemon;              /* one has answered there, so later workers wait for it */
    size_t asked;                 /* the worker that waits there */
    enum pin_when_full when_full; /* of that worker */
    char *waits_for;              /* what it waits for, once it has said so */
    bool is_queued;               /* by the answer to its latest claim */
    bool refused, gone, warned;
};

/* Of one task, which is the same on any host. */
static int plan_task(struct plan *plan, const struct job *job, struct pin_error *err)
{
    struct job one = *job;
    one.entries = (struct host_list){.entries = &(struct host_entry){0}, .count = 1};
    struct host_facts *facts = xcalloc(job->hosts.count, sizeof *facts);
    int result = plan_make(plan, &one, facts, err);
    free(facts);
    return result;
}

/* A host's slots bound its ranks if the list counts them, by a number or by repeating its name. */
static void count_slots(struct pool *pool, const struct host_facts facts[], size_t ranks)
{
    const struct host_list *list = &pool->job->entries;
    size_t *slots = xcalloc(pool->job->hosts.count, sizeof *slots);
    for (const struct host_entry *entry = list->entries; entry < list->entries + list->count;
         entry++) {
        size_t host = facts[entry->host].same_as, count = entry->slots ?: entry->max_slots;
        bool counted = count > 0 || slots[host] > 0;
        slots[host] += MAX(count, 1);
        pool->hosts[host].most = counted ? MAX(slots[host] / ranks, 1) : SIZE_MAX;
    }
    free(slots);
}

static size_t width_of(const struct pin_request *request)
{
    size_t width = 0;
    for (size_t i = 0; i < request->ngroups; i++)
        width += request->groups[i].nranks * MAX(request->groups[i].width, 1);
    return width;
}

static int send_parts(struct pool *pool, const struct host_facts facts[], struct pin_error *err)
{
    struct plan plan;
    int result = plan_task(&plan, pool->job, err);
    for (size_t host = 0; result == 0 && host < pool->job->hosts.count; host++) {
        plan.parts->host = host;
        plan.parts->request.yields = true;
        pool->hosts[host].gone = facts[host].same_as != host;
        if (!pool->hosts[host].gone)
            world_send_part(pool->world, plan.parts, 1);
    }
    if (result == 0) {
        count_slots(pool, facts, plan.size);
        pool->task_width = width_of(&plan.parts->request);
    }
    plan_clear(&plan);
    return result;
}

static void on_wait_limit(void *context)
{
    struct pool *pool = context;
    ending_fail(pool->ending, FAILURE_OF_HOST, EXIT_FULL,
                "no free %s within the --wait-timeout of %g s; try later", job_awaits(pool->job),
                (double)pool->job->wait_timeout / 1000);
}

static void on_retry(void *context)
{
    struct pool *pool = context;
    for (size_t host = 0; host < pool->job->hosts.count; host++)
        pool->hosts[host].refused = false;
    pool->changed = true;
    event_active(pool->can_grow, EV_TIMEOUT, 0);
}

static void repeat_claims(void *context);

void pool_init(struct pool *pool, struct world *world, struct event *can_grow)
{
    *pool = (struct pool){.job = world->job,
                          .world = world,
                          .ending = world->ending,
                          .changed = true,
                          .can_grow = can_grow,
                          .hosts = xcalloc(world->job->hosts.count, sizeof *pool->hosts),
                          .wait_limit = timer_new(world->base, on_wait_limit, pool),
                          .retry = timer_new(world->base, on_retry, pool)};
    steering_on_promotion(pool->job->steering, repeat_claims, pool);
    struct pin_error err;
    discovery_start_agents(&world->discovery, NULL);
    if (send_parts(pool, world->discovery.facts, &err) < 0)
        ending_fail(pool->ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
}

void pool_clear(struct pool *pool)
{
    for (size_t host = 0; host < pool->job->hosts.count; host++)
        free(pool->hosts[host].waits_for);
    for (size_t number = 0; number < pool->nworkers; number++)
        free(pool->workers[number].cpus);
    free(pool->hosts);
    free(pool->workers);
    free(pool->refusal);
    pipeline_watch_stop(&pool->pipeline);
    event_drop(&pool->wait_limit);
    event_drop(&pool->retry);
}

static void send_claim(struct pool *pool, size_t index, enum pin_when_full when_full)
{
    struct pool_host *host = &pool->hosts[index];
    free(host->waits_for);
    host->waits_for = NULL;
    host->is_queued = false;
    host->when_full = when_full;
    json_object *turn = json_object_new_object();
    steering_put_order(pool->job->steering, &turn);
    json_object *json = PIN_OBJECT({"when_full", pin_json_text(pin_when_full_names[when_full])},
                                   {"heard", pin_json_bool(host->has_daemon)}, {"turn", turn});
    tree_send(pool->world->tree, &(struct frame){FRAME_WORKER_CLAIM, (uint32_t)index,
                                                 (uint32_t)host->asked, .json = must(json)});
}

static void repeat_claims(void *context)
{
    struct pool *pool = context;
    for (size_t host = 0; host < pool->job->hosts.count; host++) {
        if (pool->hosts[host].asking)
            send_claim(pool, host, pool->hosts[host].when_full);
    }
}

static void ask(struct pool *pool, size_t host)
{
    size_t number = 0;
    while (number < pool->nworkers && pool->workers[number].state != WORKER_UNUSED)
        number++;
    if (number == pool->nworkers)
        pool->workers = xgrow(pool->workers, pool->nworkers++, sizeof *pool->workers);
    pool->workers[number] = (struct pool_worker){.state = WORKER_ASKED, .host = (uint32_t)host};
    pool->hosts[host].asking = true;
    pool->hosts[host].asked = number;
    send_claim(pool, host, PIN_WHEN_FULL_WAIT);
}

static bool is_full(const struct pool *pool)
{
    return pool->job->sweep.jobs > 0 && pool->nheld >= pool->job->sweep.jobs;
}

static void join_pipeline(void *context, pid_t partner)
{
    struct pool *pool = context;
    output_say(pool->ending->output,
               "the job with pid %d is in the same pipeline, and may not end before this one runs; "
               "so this one waits no longer",
               partner);
    pool->is_in_pipeline = pool->changed = true;
    event_active(pool->can_grow, EV_TIMEOUT, 0);
}

static void watch_pipeline(struct pool *pool)
{
    if (pool->job->when_full != PIN_WHEN_FULL_DEFAULT || pool->is_in_pipeline ||
        pool->pipeline.timer)
        return;
    pool->pipeline = (struct pipeline_watch){.found = join_pipeline, .context = pool};
    pipeline_watch_start(&pool->pipeline, pool->world->base);
}

/* Only now, with nothing held and every host heard, does the sweep count as a job that waits. */
static void start_waiting(struct pool *pool, size_t index)
{
    const struct job *job = pool->job;
    const struct pool_host *host = &pool->hosts[index];
    /* Later on, it would share with the very job that it has given way to. */
    bool may_share = job->when_full == PIN_WHEN_FULL_DEFAULT ||
                     (job->when_full == PIN_WHEN_FULL_SHARE && !pool->has_had_cores);
    enum pin_when_full when_full = pool->is_in_pipeline ? PIN_WHEN_FULL_SHARE : job->when_full;
    watch_pipeline(pool);
    if (may_share && host->when_full != when_full) {
        send_claim(pool, index, when_full);
    } else if (!pool->has_had_cores && job->when_full == PIN_WHEN_FULL_FAIL) {
        ending_fail(pool->ending, FAILURE_OF_HOST, EXIT_FULL,
                    "no free %s on %s: a task %s; try later, or use --when-full wait",
                    job_awaits(job), job->hosts.items[index], host->waits_for);
    } else if (!pool->has_had_cores && !pool->has_waited) {
        pool->has_waited = true;
        timer_start(pool->wait_limit, job->wait_timeout);
        if (!job->detached || !host->is_queued)
            output_say(pool->ending->output,
                       "waiting for %s on %s: a task %s; not to wait, use --when-full fail",
                       job_awaits(job), job->hosts.items[index], host->waits_for);
    }
}

void pool_grow(struct pool *pool)
{
    if (!pool->changed || is_full(pool))
        return;
    pool->changed = false;
    size_t first = SIZE_MAX, unheard = 0;
    for (size_t i = 0; i < pool->job->hosts.count; i++) {
        const struct pool_host *host = &pool->hosts[i];
        if (!host->asking && !host->refused && !host->gone && host->held < host->most)
            ask(pool, i);
        unheard += host->asking && !host->waits_for;
        if (host->asking)
            first = MIN(first, i);
    }
    if (pool->nheld > 0 || unheard > 0)
        return;
    if (first != SIZE_MAX)
        start_waiting(pool, first);
    else
        ending_fail(pool->ending, FAILURE_OF_HOST, pool->refusal_status, "%s", pool->refusal);
}

void pool_report(const struct pool *pool)
{
    const struct pool_host *end = pool->hosts + pool->job->hosts.count;
    for (const struct pool_host *host = pool->hosts; host < end; host++) {
        if (host->asking && !host->is_queued && host->held == 0)
            return;
    }
    if (pool->nworkers > 0)
        steering_report(pool->job->steering,
                        pool->has_had_cores ? PIN_JOB_RUNNING : PIN_JOB_WAITING);
}

static void stop_asking(struct pool *pool, size_t number)
{
    struct pool_host *host = &pool->hosts[pool->workers[number].host];
    host->asking &= host->asked != number;
    pool->changed = true;
}

void pool_release(struct pool *pool, size_t number)
{
    struct pool_worker *worker = &pool->workers[number];
    if (!worker->released)
        tree_send(pool->world->tree,
                  &(struct frame){FRAME_WORKER_RELEASE, worker->host, .arg = (uint32_t)number});
    worker->released = true;
    stop_asking(pool, number);
}

void pool_stop_growing(struct pool *pool)
{
    for (size_t number = 0; number < pool->nworkers; number++) {
        if (pool->workers[number].state == WORKER_ASKED)
            pool_release(pool, number);
    }
}

/* A host that has never been heard from is not waited for. */
bool pool_is_empty(const struct pool *pool)
{
    for (const struct pool_worker *worker = pool->workers; worker < pool->workers + pool->nworkers;
         worker++) {
        if (worker->state != WORKER_UNUSED && pool->hosts[worker->host].answered)
            return false;
    }
    return true;
}

void pool_on_granted(struct pool *pool, const struct frame *frame)
{
    struct pool_worker *worker = &pool->workers[frame->arg];
    struct pool_host *host = &pool->hosts[frame->host];
    host->answered = true;
    if (worker->released)
        return;
    stop_asking(pool, frame->arg);
    worker->state = WORKER_HELD;
    worker->cpus = xstrdup(pin_get_text(frame->json, "cpus", NULL));
    size_t most = (size_t)pin_get_int(frame->json, "most", PIN_MAX_CPUS, NULL);
    size_t quota = (size_t)pin_get_int(frame->json, "quota", PIN_MAX_CPUS, NULL);
    if (quota > 0 && host->most == SIZE_MAX && pool->job->sweep.jobs == 0)
        host->most = MAX(quota / pool->task_width, 1);
    host->most = MIN(host->most, most ?: SIZE_MAX);
    host->has_daemon |= most == 0;
    host->held++;
    pool->nheld++;
    pool->has_had_cores = true;
    event_del(pool->wait_limit);
    pipeline_watch_stop(&pool->pipeline);
    if (is_full(pool))
        pool_stop_growing(pool);
}

void pool_on_waiting(struct pool *pool, const struct frame *frame)
{
    struct pool_host *host = &pool->hosts[frame->host];
    host->answered = host->has_daemon = pool->changed = true;
    if (pool->workers[frame->arg].released)
        return;
    free(host->waits_for);
    host->is_queued = pin_get(frame->json, "turn") != NULL;
    host->waits_for = xstrdup(pin_get_text(frame->json, "text", NULL));
}

/* The sweep goes on with the other hosts, if there are any. */
static void note_refusal(struct pool *pool, size_t index, int status, const char *why)
{
    struct pool_host *host = &pool->hosts[index];
    free(pool->refusal);
    pool->refusal = xformat("%s: %s", pool->job->hosts.items[index], why);
    pool->refusal_status = status;
    pool->changed = true;
    if (pool->job->hosts.count > 1 && host->held == 0 && !host->warned) {
        host->warned = true;
        output_say(pool->ending->output, "warning: leaving out %s", pool->refusal);
    }
}

static void refuse_worker(struct pool *pool, const struct frame *frame, int status, const char *why)
{
    pool->hosts[frame->host].refused = true;
    note_refusal(pool, frame->host, status, why);
    pool_release(pool, frame->arg);
    timer_start(pool->retry, RETRY_MS);
}

void pool_on_worker_failed(struct pool *pool, const struct frame *frame)
{
    refuse_worker(pool, frame, (int)pin_get_int(frame->json, "status", UINT8_MAX, NULL),
                  pin_get_text(frame->json, "text", NULL));
}

void pool_on_worker_died(struct pool *pool, const struct frame *frame)
{
    refuse_worker(pool, frame, EXIT_LAUNCHER,
                  "the process of pinrun that was to run tasks has died; see 'ulimit -a'");
}

void pool_on_lost(struct pool *pool, const struct frame *frame)
{
    pool->hosts[frame->host].gone = true;
    note_refusal(pool, frame->host, EXIT_LAUNCHER, pin_get_text(frame->json, "text", NULL));
}

void pool_on_closed(struct pool *pool, size_t number)
{
    struct pool_worker *worker = &pool->workers[number];
    struct pool_host *host = &pool->hosts[worker->host];
    stop_asking(pool, number);
    if (worker->state == WORKER_HELD) {
        host->held--;
        host->refused = false; /* it may have been one claim too many */
        pool->nheld--;
    }
    free(worker->cpus);
    *worker = (struct pool_worker){0};
}
