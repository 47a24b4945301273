#include "launcher/agent/stacks/rank_stacks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/stacks/capture.h"
#include "launcher/agent/stacks/tracer.h"
#include "launcher/mpi/loaded.h"
#include "launcher/util/proctree.h"

enum { CRASHES_MS = 20 }; /* for others to crash in the same way, and share an entry */

static struct {
    const struct cores *cores;
    const pid_t *pids;
    const size_t *task;
    size_t nranks;
    struct event *after_timeout; /* borrowed */
} ranks;

void rank_stacks_init(const struct cores *cores, const pid_t pids[], const size_t *task)
{
    ranks.cores = cores;
    ranks.pids = pids;
    ranks.task = task;
    ranks.nranks = task ? 1 : cores->part->nranks;
}

static json_object *describe_owner(size_t local_rank, pid_t process)
{
    struct pin_proc info = {.command = "?"};
    pin_proc_read(process, &info);
    size_t number = ranks.task ? *ranks.task : (size_t)ranks.cores->part->ranks[local_rank];
    return must(PIN_OBJECT({"noun", pin_json_text(ranks.task ? "task" : "rank")},
                           {"number", pin_json_int(number)},
                           {"command", pin_json_text(info.command)}));
}

static void send_answer(json_object *request, json_object *answer)
{
    static const char *const copied[] = {"query", "timed_out"};
    for (size_t i = 0; i < PIN_COUNT(copied); i++) {
        if (pin_get(request, copied[i]))
            pin_json_put(&answer, copied[i], json_object_get(pin_get(request, copied[i])));
    }
    uplink_send(ranks.cores->up, FRAME_STACKS, 0, must(answer));
    if (pin_get(request, "timed_out"))
        timer_start(ranks.after_timeout, 0);
}

/* Takes over `request`, which has what the head asked for, or why it did not have to. */
static struct stack_capture *create_capture(json_object *request)
{
    bool is_nested = ranks.task || ranks.cores->jobspec->job.no_wireup;
    pin_json_put(&request, "nested", pin_json_bool(is_nested));
    return stack_capture_create(ranks.cores->base, must(request), send_answer);
}

struct walk {
    struct stack_capture *capture;
    size_t local_rank;
};

static void add_process(void *context, pid_t process, pid_t thread)
{
    const struct walk *walk = context;
    if (process == thread)
        stack_capture_add(walk->capture, process, 0, describe_owner(walk->local_rank, process));
}

/* All are stopped before any is looked at, or those that spin would leave little time for it. */
static void add_ranks(struct stack_capture *capture)
{
    bool *is_held = xcalloc(ranks.nranks, sizeof *is_held);
    for (size_t i = 0; i < ranks.nranks; i++)
        is_held[i] = ranks.pids[i] && tracer_hold(ranks.pids[i]) == 0;
    for (size_t i = 0; i < ranks.nranks; i++) {
        if (ranks.pids[i])
            pin_proc_walk(ranks.pids[i], add_process, &(struct walk){capture, i});
        if (is_held[i])
            tracer_release(ranks.pids[i]);
    }
    free(is_held);
}

static struct orphan *find_orphans(void)
{
    return proctree_orphans(ranks.pids, ranks.nranks, ranks.cores->jobspec->id);
}

/* Takes over `request`. */
static void capture_all(json_object *request, bool only_if_mpi)
{
    if (only_if_mpi && !loaded_any_mpi()) {
        send_answer(must(request), json_object_new_object());
        json_object_put(request);
        return;
    }
    struct stack_capture *capture = create_capture(request);
    add_ranks(capture);
    struct orphan *orphans = find_orphans();
    for (const struct orphan *orphan = orphans; orphan->pid; orphan++)
        pin_proc_walk(orphan->pid, add_process, &(struct walk){capture, orphan->local_rank});
    free(orphans);
    stack_capture_start(capture, 0);
}

void rank_stacks_answer(const struct frame *frame)
{
    capture_all(
        PIN_OBJECT({"query", pin_json_int(pin_get_int(frame->json, "query", INT64_MAX, NULL))},
                   {"full", pin_json_bool(pin_get_bool(frame->json, "full", NULL))}),
        pin_get_bool(frame->json, "if_mpi", NULL));
}

void rank_stacks_report_timeout(struct event *then)
{
    const struct job *job = &ranks.cores->jobspec->job;
    ranks.after_timeout = then;
    capture_all(PIN_OBJECT({"timed_out", pin_json_int(*ranks.task)}),
                !job_shows_stacks_at_timeout(job, job->sweep.task_is_job));
}

/* ranks.nranks if it is of none. */
static size_t find_local_rank(pid_t process)
{
    for (pid_t parent; (parent = pin_proc_parent(process)) > 0 && parent != getpid();)
        process = parent;
    size_t found = 0;
    while (found < ranks.nranks && ranks.pids[found] != process)
        found++;
    if (found < ranks.nranks)
        return found;
    struct orphan *orphans = find_orphans();
    for (const struct orphan *orphan = orphans; orphan->pid; orphan++)
        found = orphan->pid == process ? orphan->local_rank : found;
    free(orphans);
    return found;
}

static void on_crash(pid_t thread, int signal)
{
    pid_t process = tracer_process_of(thread);
    size_t local_rank = find_local_rank(process);
    if (local_rank == ranks.nranks)
        return;
    struct stack_capture *capture = stack_capture_of_crashes();
    if (!capture)
        stack_capture_start(capture = create_capture(json_object_new_object()), CRASHES_MS);
    json_object *owner = describe_owner(local_rank, process);
    pin_json_put(&owner, "signal", pin_json_int(signal));
    stack_capture_add(capture, process, thread, must(owner));
}

/* A process has one tracer. So the worker follows all of a task, and can take its stacks too; but
 * only the task's own agent can leave out the ranks that have a tool. */
bool rank_stacks_are_followed(void)
{
    const struct job *job = &ranks.cores->jobspec->job;
    return job->get_stack_traces && !(job->sweep.task_is_job && job->tools.count > 0) &&
           !tracer_is_followed();
}

void rank_stacks_follow(pid_t pid)
{
    int problem = tracer_follow(pid, on_crash);
    if (!problem)
        return;
    char *why = tracer_explain(pid, problem);
    uplink_warn(ranks.cores->up, "ptrace", "a crash will show no stack: %s", why);
    free(why);
}

void rank_stacks_stop(void)
{
    stack_captures_cancel();
    tracer_detach_all();
}
