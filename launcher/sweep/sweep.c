#include "launcher/sweep/sweep.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/head/head.h"
#include "launcher/sweep/pool.h"
#include "launcher/sweep/progress.h"
#include "launcher/sweep/slow_cores.h"
#include "launcher/sweep/task_output.h"
#include "launcher/sweep/task_queue.h"
#include "launcher/util/exit.h"

enum {
    SHORT_MS = 20, /* after a task this short, a worker gets the next before it needs it */
    PROGRESS_MS = 250,
    MOST_QUEUED = 1 << 20, /* bytes for the reader, beyond which nothing more is asked for */
};

/* The tasks that one worker has been sent. */
struct dispatched {
    struct task tasks[2]; /* the one that runs, and one that was sent ahead */
    size_t ntasks;
    bool is_fast;
    size_t owed; /* bytes of output not yet acknowledged */

    /* Of the first task. */
    struct task_output *task_output; /* or NULL */
    json_object *failure;            /* why it could not start, or NULL */
    char *output_loss;               /* why some of its output is not in its file, or NULL */
};

struct sweep {
    struct world *world;
    const struct job *job;
    struct ending *ending;
    struct task_queue task_queue;
    struct pool pool;
    struct progress progress;
    struct slow_cores slow_cores;
    struct dispatched *dispatched; /* by worker */
    size_t ndispatched;
    bool halted;
    bool broken; /* halted by a fault of its own */
    bool concluded;
    size_t writers[2]; /* the task that wrote last to each of the output's sinks */
    struct evbuffer *scratch;
    struct event *changed, *readable, *progress_timer, *time_limit;
};

/* The tasks that run may end in peace, but no more are started. */
static void halt(struct sweep *sweep, const struct pin_error *err)
{
    progress_hide(&sweep->progress, STDERR_FILENO);
    if (!sweep->broken)
        output_say(sweep->ending->output, "%s", err->text);
    sweep->halted = sweep->broken = true;
}

/* While a record waits for the output before it, no more is asked for, so that the wait ends. */
static bool has_room(const struct sweep *sweep)
{
    size_t most = log_has_pending(&sweep->task_queue.log) ? 0 : MOST_QUEUED;
    return output_queued(sweep->ending->output) <= most;
}

/* A task is on record only once its output is out, or --resume would pass over what was lost. */
static void record(struct sweep *sweep)
{
    struct output *output = sweep->ending->output;
    struct log *log = &sweep->task_queue.log;
    struct pin_error err;
    if (output_queued(output) > 0)
        return;
    if (log_has_pending(log))
        output_check(output);
    if (output_failure(output) || (sweep->concluded ? log_finish : log_flush)(log, &err) == 0)
        return;
    halt(sweep, &err);
    if (sweep->concluded)
        ending_fail(sweep->ending, FAILURE_ON_PURPOSE, EXIT_LAUNCHER, NULL);
}

static enum values_result look(struct sweep *sweep)
{
    struct pin_error err;
    if (sweep->halted || sweep->ending->state.stage > STAGE_RUNNING)
        return VALUES_END;
    enum values_result result = task_queue_look(&sweep->task_queue, &err);
    if (result == VALUES_PENDING)
        event_add(sweep->readable, NULL);
    if (result == VALUES_FAILED)
        halt(sweep, &err);
    return result == VALUES_FAILED ? VALUES_END : result;
}

/* `why` is NULL if the outcome says it all. */
static void account_for(struct sweep *sweep, const struct task *task,
                        const struct pool_worker *worker, const struct outcome *outcome,
                        const char *why)
{
    const char *host = sweep->job->hosts.items[worker->host];
    log_add(&sweep->task_queue.log, task, host, worker->cpus, outcome);
    if (outcome->status == 0 ||
        sweep->ending->state.stage == STAGE_RUNNING) /* else pinrun ended it */
        progress_add(&sweep->progress, task, host, outcome, why);
    sweep->halted |= outcome->status != 0 && sweep->job->sweep.fail_fast;
}

/* A task whose output could go nowhere fails without being run. */
static bool fails_at_once(struct sweep *sweep, const struct task *task,
                          const struct pool_worker *worker)
{
    struct pin_error err;
    struct task_output *task_output = task_output_create(sweep->job, task, worker->host);
    bool fails = task_output && redirect_try_files(task_output_redirect(task_output), &err) < 0;
    task_output_destroy(task_output);
    if (fails)
        account_for(sweep, task, worker,
                    &(struct outcome){.start = task_clock(), .status = EXIT_LAUNCHER}, err.text);
    return fails;
}

static void send_task(struct sweep *sweep, size_t number)
{
    struct dispatched *sent = &sweep->dispatched[number];
    struct task task = task_queue_take(&sweep->task_queue);
    if (fails_at_once(sweep, &task, &sweep->pool.workers[number])) {
        task_clear(&task);
        return;
    }
    sent->tasks[sent->ntasks++] = task;
    json_object *json =
        PIN_OBJECT({"number", pin_json_int(task.number)}, {"value", pin_json_text(task.value)});
    tree_send(sweep->world->tree, &(struct frame){FRAME_TASK, sweep->pool.workers[number].host,
                                                  (uint32_t)number, .json = must(json)});
}

static void serve(struct sweep *sweep, size_t number)
{
    const struct pool_worker *worker = &sweep->pool.workers[number];
    if (worker->state != WORKER_HELD)
        return;
    struct dispatched *sent = &sweep->dispatched[number];
    for (; sent->owed >= WORKER_CREDIT && has_room(sweep); sent->owed -= WORKER_CREDIT)
        tree_send(sweep->world->tree,
                  &(struct frame){FRAME_WORKER_CREDIT, worker->host, .arg = (uint32_t)number});
    while (!worker->released && sent->ntasks < (sent->is_fast ? 2U : 1U) && has_room(sweep) &&
           look(sweep) == VALUES_NEXT)
        send_task(sweep, number);
    if (sent->ntasks == 0 && look(sweep) == VALUES_END)
        pool_release(&sweep->pool, number);
}

static void warn_of_slow_cores(const struct sweep *sweep)
{
    for (size_t host = 0; host < sweep->job->hosts.count; host++) {
        char *text = slow_cores_describe(&sweep->slow_cores, host, sweep->job->hosts.items[host]);
        if (text)
            output_say(sweep->ending->output, "warning: %s", text);
        free(text);
    }
}

static void conclude(struct sweep *sweep)
{
    const struct task_queue *task_queue = &sweep->task_queue;
    struct ending *ending = sweep->ending;
    bool cut_short =
        task_queue->total ? sweep->progress.ended < task_queue->total : !task_queue->exhausted;
    if (sweep->concluded)
        return;
    sweep->concluded = true;
    progress_hide(&sweep->progress, STDERR_FILENO);
    warn_of_slow_cores(sweep);
    progress_sum_up(&sweep->progress, task_queue->total, cut_short, sweep->job->sweep.log);
    if (!*ending->reason)
        snprintf(ending->reason, sizeof ending->reason, "%s", sweep->progress.summary);
    if (task_queue->exhausted && task_queue->values.count == 0)
        output_say(ending->output, "warning: there is no value in %s, so nothing was run",
                   task_queue->values.name);
    else if (task_queue->exhausted && task_queue->total == 0)
        output_say(ending->output, "every task has succeeded in %s, so nothing was run",
                   task_queue->log.path);
    ending_complete(ending);
    int status = sweep->broken                          ? EXIT_LAUNCHER
                 : cut_short && ending->state.interrupt ? EXIT_SIGNAL + ending->state.interrupt
                                                        : sweep->progress.status;
    if (status != 0)
        ending_fail(ending, FAILURE_ON_PURPOSE, status, NULL);
}

/* Follows whatever has changed, so that frames that come together are answered together. */
static void on_change(void *context)
{
    struct sweep *sweep = context;
    record(sweep);
    for (size_t number = 0; number < sweep->pool.nworkers; number++)
        serve(sweep, number);
    enum values_result result = look(sweep);
    if (result == VALUES_NEXT && has_room(sweep))
        pool_grow(&sweep->pool);
    pool_report(&sweep->pool);
    if (result == VALUES_END || look(sweep) == VALUES_END) {
        pool_stop_growing(&sweep->pool);
        if (pool_is_empty(&sweep->pool) || sweep->ending->state.stage >= STAGE_OVER)
            conclude(sweep);
    }
}

/* On a full disk, all the other tasks would run in vain. */
static void lose_output(struct sweep *sweep, struct dispatched *sent, const struct pin_error *err)
{
    if (errno == ENOSPC || errno == EDQUOT)
        halt(sweep, err);
    if (!sent->output_loss)
        sent->output_loss = xstrdup(err->text);
}

/* Makes the files of the worker's first task, now that it is known to have started there. */
static struct redirect *redirect_of(struct sweep *sweep, size_t number)
{
    struct dispatched *sent = &sweep->dispatched[number];
    struct pin_error err;
    if (!sent->task_output &&
        (sent->task_output =
             task_output_create(sweep->job, sent->tasks, sweep->pool.workers[number].host)) &&
        redirect_create_files(task_output_redirect(sent->task_output), &err) < 0)
        lose_output(sweep, sent, &err);
    return sent->task_output ? task_output_redirect(sent->task_output) : NULL;
}

/* No task's words may run on from a line that another has left unfinished. */
static void show_output(struct sweep *sweep, size_t task, int fd)
{
    struct output *output = sweep->ending->output;
    struct sink *sink = fd == STDERR_FILENO ? output->errors : &output->sinks[0];
    size_t *writer = &sweep->writers[sink - output->sinks];
    if (evbuffer_get_length(sweep->scratch) == 0)
        return;
    progress_hide(&sweep->progress, fd);
    if (sink->mid_line && *writer != task)
        evbuffer_prepend(sweep->scratch, "\n", 1);
    *writer = task;
    output_add(output, fd, sweep->scratch);
}

static void take_output(struct sweep *sweep, const struct frame *frame)
{
    struct dispatched *sent = &sweep->dispatched[frame->arg];
    int fd = frame->type == FRAME_TASK_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
    struct redirect *redirect = redirect_of(sweep, frame->arg);
    struct pin_error err;
    sent->owed += frame->length;
    if (!redirect) {
        evbuffer_add(sweep->scratch, frame->body, frame->length);
    } else if (redirect_apply(redirect, 0, fd, frame->body, frame->length, sweep->scratch, &err) <
               0) {
        lose_output(sweep, sent, &err);
    }
    show_output(sweep, sent->tasks->number, fd);
}

static void drop_first(struct dispatched *sent)
{
    task_clear(sent->tasks);
    task_output_destroy(sent->task_output);
    json_object_put(sent->failure);
    free(sent->output_loss);
    *sent = (struct dispatched){
        .tasks[0] = sent->tasks[1], .ntasks = sent->ntasks - 1, .owed = sent->owed};
}

static void account_for_first(struct sweep *sweep, size_t number, struct outcome outcome,
                              const char *why)
{
    struct dispatched *sent = &sweep->dispatched[number];
    const struct sweep_rules *rules = &sweep->job->sweep;
    struct pin_error err;
    if (sent->task_output &&
        redirect_close_files(task_output_redirect(sent->task_output), &err) < 0)
        lose_output(sweep, sent, &err);
    if (sent->output_loss && outcome.status == 0) {
        outcome.status = EXIT_LAUNCHER;
        why = sent->output_loss;
    }
    account_for(sweep, sent->tasks, &sweep->pool.workers[number], &outcome, why);
    drop_first(sent);
    /* A task that has run before the last is on record would run again after a kill. */
    sent->is_fast = outcome.milliseconds < SHORT_MS && !rules->log && !rules->fail_fast;
}

static void note_time(struct sweep *sweep, const struct frame *frame, int64_t elapsed)
{
    const struct pool_worker *worker = &sweep->pool.workers[frame->arg];
    bool is_known = pin_get(frame->json, "lost_ms");
    struct timed_task task = {sweep->dispatched[frame->arg].tasks->number, worker->host,
                              worker->cpus, elapsed,
                              is_known ? pin_get_int(frame->json, "lost_ms", elapsed, NULL) : -1};
    slow_cores_add(&sweep->slow_cores, &task);
}

static void on_task_ended(struct sweep *sweep, const struct frame *frame)
{
    json_object *failure = sweep->dispatched[frame->arg].failure;
    struct outcome outcome = outcome_from_json(frame->json);
    redirect_of(sweep, frame->arg); /* also a silent task has its files */
    if (failure) {
        outcome.status = (int)pin_get_int(failure, "status", UINT8_MAX, NULL);
        sweep->halted |= !task_chooses_program(sweep->job->segments); /* so would all the rest */
    }
    if (outcome.status == 0)
        note_time(sweep, frame, outcome.milliseconds);
    account_for_first(sweep, frame->arg, outcome,
                      failure ? pin_get_text(failure, "text", NULL) : NULL);
}

static void take_back_last(struct sweep *sweep, struct dispatched *sent)
{
    task_queue_put_back(&sweep->task_queue, sent->tasks[--sent->ntasks]);
    sent->tasks[sent->ntasks] = (struct task){0};
    sent->is_fast = false;
}

/* If the worker was lost, which `why` then explains, its tasks may have run, and must not again. */
static void close_worker(struct sweep *sweep, size_t number, const char *why)
{
    while (number < sweep->ndispatched && sweep->dispatched[number].ntasks > 0) {
        if (why)
            account_for_first(sweep, number,
                              (struct outcome){.start = task_clock(), .status = EXIT_LAUNCHER},
                              why);
        else
            take_back_last(sweep, &sweep->dispatched[number]);
    }
    pool_on_closed(&sweep->pool, number);
}

static void on_lost(struct sweep *sweep, const struct frame *frame)
{
    for (size_t number = 0; number < sweep->pool.nworkers; number++) {
        const struct pool_worker *worker = &sweep->pool.workers[number];
        if (worker->state != WORKER_UNUSED && worker->host == frame->host)
            close_worker(sweep, number, pin_get_text(frame->json, "text", NULL));
    }
    pool_on_lost(&sweep->pool, frame);
}

static void on_granted(struct sweep *sweep, const struct frame *frame)
{
    while (sweep->ndispatched <= frame->arg)
        sweep->dispatched =
            xgrow(sweep->dispatched, sweep->ndispatched++, sizeof *sweep->dispatched);
    sweep->dispatched[frame->arg] = (struct dispatched){0};
    pool_on_granted(&sweep->pool, frame);
    if (sweep->ending->state.stage != STAGE_BEFORE_LAUNCH)
        return;
    ending_state_launch(&sweep->ending->state);
    timer_start(sweep->time_limit, sweep->job->timeout);
    timer_start(sweep->progress_timer, sweep->progress.has_terminal ? PROGRESS_MS : NO_LIMIT);
}

static void receive_of_worker(struct sweep *sweep, const struct frame *frame,
                              const struct pool_worker *worker)
{
    enum frame_type type = frame->type;
    bool held = worker->state == WORKER_HELD,
         busy = held && sweep->dispatched[frame->arg].ntasks > 0;
    bool was_killed = type == FRAME_WORKER_CLOSED && pin_get_bool(frame->json, "killed", NULL);
    if (was_killed && !held)
        pool_on_worker_died(&sweep->pool, frame);
    if (type == FRAME_WORKER_CLOSED)
        close_worker(sweep, frame->arg,
                     was_killed ? "the process of pinrun that ran it was killed" : NULL);
    else if (!held && type == FRAME_WORKER_GRANTED)
        on_granted(sweep, frame);
    else if (!held && type == FRAME_WORKER_WAITING)
        pool_on_waiting(&sweep->pool, frame);
    else if (!held && type == FRAME_WORKER_FAILED)
        pool_on_worker_failed(&sweep->pool, frame);
    else if (busy && type == FRAME_WORKER_FAILED && !sweep->dispatched[frame->arg].failure)
        sweep->dispatched[frame->arg].failure = json_object_get(frame->json);
    else if (busy && (type == FRAME_TASK_STDOUT || type == FRAME_TASK_STDERR))
        take_output(sweep, frame);
    else if (busy && type == FRAME_TASK_ENDED)
        on_task_ended(sweep, frame);
    else if (busy && type == FRAME_TASK_RETURNED)
        take_back_last(sweep, &sweep->dispatched[frame->arg]);
}

static void receive(void *self, const struct frame *frame)
{
    struct sweep *sweep = self;
    const struct pool_worker *worker =
        frame->arg < sweep->pool.nworkers ? &sweep->pool.workers[frame->arg] : NULL;
    world_take_message(sweep->world, frame);
    if (frame->type == FRAME_STACKS) /* which may be shown */
        progress_hide(&sweep->progress, STDERR_FILENO);
    stack_queries_receive(&sweep->ending->stacks, sweep->world, frame);
    if (sweep->concluded)
        return;
    if (frame->type == FRAME_LOST)
        on_lost(sweep, frame);

    else if (worker && worker->state != WORKER_UNUSED && worker->host == frame->host)
        receive_of_worker(sweep, frame, worker);
    event_active(sweep->changed, EV_TIMEOUT, 0);
}

static void on_values(void *context)
{
    struct sweep *sweep = context;
    struct pin_error err;
    if (values_read(&sweep->task_queue.values, &err) < 0)
        halt(sweep, &err);
    on_change(sweep);
}

static void on_progress(void *context)
{
    struct sweep *sweep = context;
    size_t running = 0;
    const struct output *output = sweep->ending->output;
    bool writer_runs = false;
    if (sweep->concluded)
        return;
    for (const struct dispatched *sent = sweep->dispatched;
         sent < sweep->dispatched + sweep->ndispatched; sent++) {
        running += sent->ntasks > 0;
        writer_runs |= sent->ntasks > 0 &&
                       sent->tasks->number == sweep->writers[output->errors - output->sinks];
    }
    progress_show(&sweep->progress, sweep->task_queue.total, running, writer_runs);
    timer_start(sweep->progress_timer, PROGRESS_MS);
}

static void on_time_limit(void *context)
{
    struct sweep *sweep = context;
    progress_hide(&sweep->progress, STDERR_FILENO);
    if (sweep->concluded)
        return;
    sweep->halted = true;
    ending_time_out(sweep->ending, sweep->job, sweep->job->sweep.task_is_job);
    ending_fail(sweep->ending, FAILURE_TOLERATED, EXIT_TIMEOUT,
                "the sweep ran past its --timeout of %g s, and is being ended; --task-timeout "
                "limits each task",
                (double)sweep->job->timeout / 1000);
}

static void ask_for_stacks(void *self, struct stack_query *query)
{
    const struct sweep *sweep = self;
    for (uint32_t number = 0; number < sweep->ndispatched; number++) {
        if (sweep->dispatched[number].ntasks > 0)
            stack_query_send(query, sweep->world, sweep->pool.workers[number].host, number);
    }
}

static void start(void *self, struct world *world)
{
    struct sweep *sweep = self;
    struct event_base *base = world->base;
    sweep->world = world;
    sweep->ending = world->ending;
    sweep->scratch = must(evbuffer_new());
    sweep->changed = timer_new(base, on_change, sweep);
    sweep->progress_timer = timer_new(base, on_progress, sweep);
    sweep->time_limit = timer_new(base, on_time_limit, sweep);
    sweep->readable =
        watch_once(base, sweep->task_queue.values.reader.fd, EV_READ, on_values, sweep);
    progress_init(&sweep->progress, world->ending->output);
    sweep->progress.has_stack_traces = sweep->job->get_stack_traces;
    pool_init(&sweep->pool, world, sweep->changed);
    on_change(sweep);
}

static int finish(void *self, int status)
{
    struct sweep *sweep = self;
    if (pool_is_empty(&sweep->pool))
        tree_dismiss(sweep->world->tree);
    for (size_t number = 0; number < sweep->ndispatched; number++) {
        while (sweep->dispatched[number].ntasks > 0)
            drop_first(&sweep->dispatched[number]);
    }
    free(sweep->dispatched);
    pool_clear(&sweep->pool);
    progress_clear(&sweep->progress);
    slow_cores_clear(&sweep->slow_cores);
    evbuffer_free(sweep->scratch);
    struct event **events[] = {&sweep->changed, &sweep->readable, &sweep->progress_timer,
                               &sweep->time_limit};
    for (size_t i = 0; i < PIN_COUNT(events); i++)
        event_drop(events[i]);
    return status;
}

int sweep_run(struct job *job)
{
    static const struct mode mode = {start, receive, on_change, finish, ask_for_stacks};
    struct sweep sweep = {.job = job};
    struct pin_error err;
    int status = EXIT_LAUNCHER;
    if (task_queue_open(&sweep.task_queue, job, &err) == 0)
        status = head_run(job, &mode, &sweep);
    else
        fprintf(stderr, "pinrun: %s\n", pin_make_printable(err.text));
    task_queue_close(&sweep.task_queue);
    return status;
}
