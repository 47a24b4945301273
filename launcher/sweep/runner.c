#include "launcher/sweep/runner.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/devices/devices.h"
#include "launcher/agent/setup/buffering.h"
#include "launcher/agent/setup/env.h"
#include "launcher/agent/stacks/rank_stacks.h"
#include "launcher/batch/batch.h"
#include "launcher/util/exit.h"
#include "launcher/util/signals.h"
#include "libpin/sys/shm_folder.h"

void runner_clean_up(struct runner *runner)
{
    if (!runner_is_busy(runner))
        return;
    supervisor_kill(&runner->supervisor);
    if (runner->part->jobspec->job.sweep.task_is_job)
        pin_shm_sweep(); /* its agent may just have been killed */
}

bool runner_is_busy(const struct runner *runner)
{
    return runner->supervisor.phase != SUPERVISOR_IDLE;
}

static void on_over(void *context, bool has_leftovers)
{
    struct runner *runner = context;
    struct outcome *outcome = &runner->outcome;
    outcome->milliseconds = pin_now() - runner->began;
    if (outcome->timed_out)
        outcome->status = EXIT_TIMEOUT;
    else if (runner->ended_by && outcome->status == 0) /* it was interrupted */
        outcome->status = EXIT_SIGNAL + runner->ended_by;
    runner->has_disowned = has_leftovers && outcome->status == 0;
    if (runner->has_disowned)
        supervisor_disown(&runner->supervisor);
    else
        runner_clean_up(runner);
    event_del(runner->deadline); /* only now, as the end of its stacks starts that too */
    json_object *json = outcome_to_json(outcome);
    int64_t lost = lost_time_end(&runner->lost_time, &runner->whole, outcome->milliseconds);
    if (lost >= 0)
        pin_json_put(&json, "lost_ms", pin_json_int(lost));
    uplink_send(runner->cores->up, FRAME_TASK_ENDED, 0, must(json));
    event_active(runner->over, EV_TIMEOUT, 0);
}

static void on_exited(void *context, size_t local_rank, int status, const struct rusage *used)
{
    (void)local_rank;
    struct runner *runner = context;
    lost_time_on_exit(&runner->lost_time, used);
    runner->outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    runner->outcome.status =
        WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    runner->has_failed = status != 0 && runner->supervisor.phase == SUPERVISOR_WORKING;
    if (runner->has_failed)
        timer_start(runner->deadline, FAILURE_GRACE_MS);
}

static void on_wants_terminal(void *context, size_t local_rank)
{
    (void)local_rank;
    uplink_warn(((struct runner *)context)->cores->up, "terminal",
                "a task is stopped, as it wants the terminal, perhaps for a password; "
                "tasks can have no input");
}

void runner_signal(struct runner *runner, int signal)
{
    struct supervisor *supervisor = &runner->supervisor;
    if (!runner_is_busy(runner))
        return;
    if (signal_ends_job(signal) && (supervisor->nrunning || supervisor_awaits_output(supervisor)))
        runner->ended_by = signal;
    supervisor_signal(supervisor, signal);
}

/* The task's time is up, or it has failed and something still holds its output. */
static void on_deadline(void *context)
{
    struct runner *runner = context;
    const struct job *job = &runner->part->jobspec->job;
    if (runner->is_overdue) {
        runner_signal(runner, SIGKILL);
        return;
    }
    if (!runner->has_failed && !runner->outcome.timed_out) {
        runner->outcome.timed_out = true;
        rank_stacks_report_timeout(runner->deadline);
        return;
    }
    runner->is_overdue = true;
    timer_start(runner->deadline, runner->has_failed ? FAILURE_TERM_MS : job->kill_after);
    runner_signal(runner, SIGTERM);
    runner_signal(runner, SIGCONT);
}

static void join_domains(struct pin_domain *whole, const struct pin_placement *placement)
{
    *whole = (struct pin_domain){.cpus = must(hwloc_bitmap_alloc()),
                                 .mems = must(hwloc_bitmap_alloc()),
                                 .gpus = must(hwloc_bitmap_alloc())};
    for (size_t i = 0; i < placement->nranks; i++) {
        const struct pin_domain *domain = &placement->domains[i];
        if (hwloc_bitmap_or(whole->cpus, whole->cpus, domain->cpus) < 0 ||
            hwloc_bitmap_or(whole->mems, whole->mems, domain->mems) < 0 ||
            hwloc_bitmap_or(whole->gpus, whole->gpus, domain->gpus) < 0)
            must(NULL);
        whole->width += domain->width;
    }
}

/* Its head finds the worker's claim by ancestry, and must not be taken for one rank of it. */
static struct strings task_job_env(const struct jobspec *jobspec)
{
    struct strings env = env_copy_own();
    env_unset(&env, "PIN_RANK");
    env_set(&env, "PIN_JOB", "%s", jobspec->id);
    return env;
}

static struct strings lone_process_env(struct runner *runner, enum contention contention)
{
    const struct jobspec *jobspec = runner->part->jobspec;
    const struct program *program = runner->part->of_rank[0];
    const struct pin_domain *domain = cores_placement(runner->cores) ? &runner->whole : NULL;
    struct strings env = strings_copy(&program->env);
    env_add_shared(&env, &program->config, &(struct env_job){jobspec, NULL, 1, 1, 1, contention});
    buffering_by_line(program, &env);
    env_set_rank(&env, jobspec, 0, 0, domain);
    if (!jobspec->job.all_gpus_visible && pin_request_ngpus(&runner->part->request) == 0)
        batch_bind_gpus(
            &env, &program->segment->settings,
            &(struct batch_rank){0, domain ? domain->cpus : NULL, "", &runner->task_numbers});
    return env;
}

void runner_init(struct runner *runner, const struct part *part, struct cores *cores,
                 struct event *over)
{
    const struct pin_placement *placement = cores_placement(cores);
    static const struct supervisor_calls calls = {NULL, on_exited, on_wants_terminal, on_over};
    *runner = (struct runner){
        .part = part,
        .cores = cores,
        .supervisor = {cores, NULL, 1, &calls, runner, runner->subject, .shows_prompts = false},
        .over = over,
        .deadline = timer_new(cores->base, on_deadline, runner)};
    supervisor_init(&runner->supervisor);
    rank_stacks_init(cores, runner->supervisor.pids, &runner->number);
    enum contention contention = cores_warn(cores);
    if (placement)
        join_domains(&runner->whole, placement);
    if (cores_binding(cores)) /* so that no task has to be moved there */
        pin_affinity_set(0, runner->whole.cpus);
    runner->env = part->jobspec->job.sweep.task_is_job ? task_job_env(part->jobspec)
                                                       : lone_process_env(runner, contention);
}

/* Takes over `input`, which is -1 for none. */
static int exec(struct runner *runner, const struct program *program, int input)
{
    const struct cores *cores = runner->cores;
    const struct jobspec *jobspec = runner->part->jobspec;
    bool bound = cores_binding(cores);
    struct exec exec = {.jobspec = jobspec,
                        .program = program,
                        .stdio = {input, -1, -1},
                        .pty = jobspec->has_terminal || jobspec->job.output.line_buffered,
                        .pmi = -1,
                        .cpus = bound ? runner->whole.cpus : NULL,
                        .mems =
                            bound && !jobspec->job.sweep.task_is_job ? runner->whole.mems : NULL};
    return supervisor_start(&runner->supervisor, &exec, 1);
}

/* Puts the task and its GPUs into `env`, over the last task's. The caller clears the segment. */
static struct segment fit_to_task(struct runner *runner, const struct task *task, size_t index,
                                  struct strings *env)
{
    const struct jobspec *jobspec = runner->part->jobspec;
    const struct pin_placement *placement = cores_placement(runner->cores);
    struct segment segment = task_segment(task, &jobspec->job.segments[index], jobspec->directory);
    if (env_get(env, "PWD"))
        env_set(env, "PWD", "%s", segment.directory);
    task_export(task, &segment.settings, env);
    if (placement)
        devices_export_gpus(
            env, &(struct pin_placement){&runner->whole, 1, .gpu_vendor = placement->gpu_vendor},
            0);
    return segment;
}

static int start_lone_process(struct runner *runner, const struct task *task)
{
    const char *file = runner->part->programs->file;
    struct segment segment = fit_to_task(runner, task, 0, &runner->env);
    struct program program = {
        .segment = &segment, .file = file ? xstrdup(file) : NULL, .env = runner->env};
    int result = file || part_find_program(&program, runner->cores->up) == 0
                     ? exec(runner, &program, -1)
                     : -1;
    free(program.file);
    task_segment_clear(&segment);
    return result;
}

static json_object *jobspec_of_task(struct runner *runner, const struct task *task,
                                    struct pin_error *err)
{
    const struct part *part = runner->part;
    struct job job = part->jobspec->job;
    job.sweep = (struct sweep_rules){0};
    job.segments = xcalloc(job.nsegments, sizeof *job.segments);
    for (size_t i = 0; i < job.nsegments; i++) {
        struct strings env = strings_copy(&part->programs[i].env);
        job.segments[i] = fit_to_task(runner, task, i, &env);
        job.segments[i].inherited = env;
        job.segments[i].settings = (struct strings){0};
    }
    json_object *jobspec = jobspec_to_json(&job, err);
    for (size_t i = 0; i < job.nsegments; i++) {
        strings_clear(&job.segments[i].inherited);
        task_segment_clear(&job.segments[i]);
    }
    free(job.segments);
    return jobspec;
}

/* Returns a file of what launcher/sweep/task_job.h describes. Takes over `jobspec`. */
static int write_description(const struct runner *runner, json_object *jobspec)
{
    const struct part *part = runner->part;
    const struct pin_placement *placement = cores_placement(runner->cores);
    json_object *segments = json_object_new_array();
    for (size_t i = 0; i < part->nranks; i++)
        pin_json_append(&segments, pin_json_int(part->of_rank[i] - part->programs));
    json_object *description =
        PIN_OBJECT({"jobspec", jobspec}, {"host", pin_json_text(runner->cores->up->name)},
                   {"request", pin_request_to_json(&part->request)}, {"segments", segments});
    if (placement)
        pin_json_put(&description, "placement", pin_placement_to_json(placement));
    int file = memfd_create("task", MFD_CLOEXEC);
    if (file < 0 || json_object_to_fd(file, must(description), JSON_C_TO_STRING_PLAIN) < 0 ||
        lseek(file, 0, SEEK_SET) < 0)
        die("cannot start a task");
    json_object_put(description);
    return file;
}

static int start_task_job(struct runner *runner, const struct task *task)
{
    struct pin_error err;
    json_object *jobspec = jobspec_of_task(runner, task, &err);
    if (!jobspec) {
        uplink_fail(runner->cores->up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
        return -1;
    }
    struct segment segment = {.argv = {(char *[]){(char *)"pinrun", (char *)TASK_OPTION, NULL}, 2},
                              .directory = (char *)"."};
    struct program program = {
        .segment = &segment, .file = (char *)"/proc/self/exe", .env = runner->env};
    return exec(runner, &program, write_description(runner, jobspec));
}

static void report_binding(const struct runner *runner, const struct task *task)
{
    char *cpus = env_cpu_list(cores_placement(runner->cores) ? &runner->whole : NULL);
    uplink_note(runner->cores->up, "task %zu pid %d host %s cpus %s", task->number,
                runner->supervisor.pids[0], runner->cores->up->name, cpus);
    free(cpus);
}

void runner_start(struct runner *runner, const struct task *task)
{
    const struct job *job = &runner->part->jobspec->job;
    runner->outcome = (struct outcome){.start = task_clock(), .status = EXIT_LAUNCHER};
    runner->has_failed = runner->is_overdue = false;
    runner->ended_by = 0;
    runner->number = task->number;
    runner->began = pin_now();
    if (cores_binding(runner->cores))
        lost_time_begin(&runner->lost_time, &runner->whole);
    snprintf(runner->subject, sizeof runner->subject, "task %zu", task->number);
    supervisor_begin(&runner->supervisor);
    if ((job->sweep.task_is_job ? start_task_job : start_lone_process)(runner, task) < 0)
        return;
    timer_start(runner->deadline, job->sweep.timeout ?: NO_LIMIT);
    if (job->report_bindings)
        report_binding(runner, task);
}
