#include "launcher/agent/shift.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/env.h"
#include "launcher/devices.h"
#include "launcher/exit.h"
#include "launcher/reach/remains.h"
#include "launcher/signals.h"

void shift_clear_away(struct shift *shift)
{
    if (!shift_is_busy(shift))
        return;
    supervisor_kill(&shift->supervisor);
    if (shift->part->brief->job.sweep.task_is_job)
        remains_sweep(); /* its agent may just have been killed */
}

bool shift_is_busy(const struct shift *shift)
{
    return shift->supervisor.phase != SUPERVISOR_IDLE;
}

static void on_over(void *context, bool has_leftovers)
{
    struct shift *shift = context;
    struct outcome *outcome = &shift->outcome;
    event_del(shift->deadline);
    outcome->milliseconds = pin_now() - shift->began;
    if (outcome->timed_out)
        outcome->status = EXIT_TIMEOUT;
    else if (shift->ended_by && outcome->status == 0) /* it has obeyed, not finished */
        outcome->status = EXIT_SIGNAL + shift->ended_by;
    shift->has_disowned = has_leftovers && outcome->status == 0;
    if (shift->has_disowned)
        supervisor_disown(&shift->supervisor);
    else
        shift_clear_away(shift);
    uplink_send(shift->cores->up, FRAME_TASK_ENDED, 0, outcome_to_json(outcome));
    event_active(shift->over, EV_TIMEOUT, 0);
}

static void on_exited(void *context, size_t local_rank, int status, const struct rusage *used)
{
    (void)local_rank, (void)used;
    struct shift *shift = context;
    shift->outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    shift->outcome.status =
        WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    shift->has_failed = status != 0 && shift->supervisor.phase == SUPERVISOR_WORKING;
    if (shift->has_failed)
        timer_start(shift->deadline, FAILURE_GRACE_MS);
}

static void on_wants_terminal(void *context, size_t local_rank)
{
    (void)local_rank;
    uplink_warn(((struct shift *)context)->cores->up, "terminal",
                "a task is stopped, as it wants the terminal, perhaps for a password; "
                "tasks can have no input");
}

void shift_signal(struct shift *shift, int signal)
{
    struct supervisor *supervisor = &shift->supervisor;
    if (!shift_is_busy(shift))
        return;
    if (signal_ends_job(signal) && (supervisor->nrunning || supervisor_awaits_output(supervisor)))
        shift->ended_by = signal;
    supervisor_signal(supervisor, signal);
}

/* The task's time is up, or it has failed and something still holds its output. */
static EVENT_HANDLER(on_deadline, struct shift, shift)
{
    if (shift->is_overdue) {
        shift_signal(shift, SIGKILL);
        return;
    }
    shift->is_overdue = true;
    shift->outcome.timed_out = !shift->has_failed;
    timer_start(shift->deadline,
                shift->has_failed ? FAILURE_TERM_MS : shift->part->brief->job.kill_after);
    shift_signal(shift, SIGTERM);
    shift_signal(shift, SIGCONT);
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

/* Its head finds the slot's claim by ancestry, and must not be taken for one rank of it. */
static struct strings task_job_env(const struct brief *brief)
{
    struct strings env = {0};
    for (char **own = environ; *own; own++)
        strings_add(&env, *own);
    env_unset(&env, "PIN_RANK");
    env_set(&env, "PIN_JOB", "%s", brief->id);
    return env;
}

static struct strings lone_process_env(struct shift *shift, bool yield)
{
    const struct brief *brief = shift->part->brief;
    const struct program *program = shift->part->of_rank[0];
    const struct pin_domain *domain = cores_placement(shift->cores) ? &shift->whole : NULL;
    struct strings env = strings_copy(&program->env);
    env_add_shared(&env, &program->site, &(struct env_job){brief, NULL, 1, 1, 1, yield});
    env_set_rank(&env, brief, 0, 0, domain);
    return env;
}

void shift_init(struct shift *shift, const struct part *part, struct cores *cores,
                struct event *over)
{
    const struct pin_placement *placement = cores_placement(cores);
    static const struct supervisor_calls calls = {NULL, on_exited, on_wants_terminal, on_over};
    *shift = (struct shift){.part = part,
                            .cores = cores,
                            .supervisor = {cores, NULL, 1, &calls, shift, shift->subject},
                            .over = over,
                            .deadline = timer_new(cores->base, on_deadline, shift)};
    supervisor_init(&shift->supervisor);
    bool yield = cores_warn(cores);
    if (placement)
        join_domains(&shift->whole, placement);
    if (placement && !cores->ask.pretend) /* so that no task has to be moved there */
        pin_affinity_set(0, shift->whole.cpus);
    shift->env = part->brief->job.sweep.task_is_job ? task_job_env(part->brief)
                                                    : lone_process_env(shift, yield);
}

/* Takes over `input`, which is -1 for none. */
static int spawn(struct shift *shift, const struct program *program, int input)
{
    const struct cores *cores = shift->cores;
    const struct brief *brief = shift->part->brief;
    bool bound = cores_placement(cores) && !cores->ask.pretend;
    struct spawn spawn = {.brief = brief,
                          .program = program,
                          .stdio = {input, -1, -1},
                          .pty = brief->has_terminal || brief->job.output.line_buffered,
                          .pmi = -1,
                          .cpus = bound ? shift->whole.cpus : NULL,
                          .mems =
                              bound && !brief->job.sweep.task_is_job ? shift->whole.mems : NULL};
    return supervisor_start(&shift->supervisor, 0, 0, &spawn);
}

/* Puts the task and its GPUs into `env`, over the last task's. The caller clears the segment. */
static struct segment fit_to_task(struct shift *shift, const struct task *task, size_t index,
                                  struct strings *env)
{
    const struct brief *brief = shift->part->brief;
    const struct pin_placement *placement = cores_placement(shift->cores);
    struct segment segment = task_segment(task, &brief->job.segments[index], brief->directory);
    if (env_get(env, "PWD"))
        env_set(env, "PWD", "%s", segment.directory);
    task_export(task, &segment.settings, env);
    if (placement)
        devices_export_gpus(
            env, &(struct pin_placement){&shift->whole, 1, .gpu_vendor = placement->gpu_vendor}, 0);
    return segment;
}

static int start_lone_process(struct shift *shift, const struct task *task)
{
    const char *file = shift->part->programs->file;
    struct segment segment = fit_to_task(shift, task, 0, &shift->env);
    struct program program = {
        .segment = &segment, .file = file ? xstrdup(file) : NULL, .env = shift->env};
    int result = file || part_find_program(&program, shift->cores->up) == 0
                     ? spawn(shift, &program, -1)
                     : -1;
    free(program.file);
    task_segment_clear(&segment);
    return result;
}

static json_object *brief_of_task(struct shift *shift, const struct task *task,
                                  struct pin_error *err)
{
    const struct part *part = shift->part;
    struct job job = part->brief->job;
    job.sweep = (struct sweep_rules){0};
    job.segments = xcalloc(job.nsegments, sizeof *job.segments);
    for (size_t i = 0; i < job.nsegments; i++) {
        struct strings env = strings_copy(&part->programs[i].env);
        job.segments[i] = fit_to_task(shift, task, i, &env);
        job.segments[i].inherited = env;
        job.segments[i].settings = (struct strings){0};
    }
    json_object *brief = brief_to_json(&job, err);
    for (size_t i = 0; i < job.nsegments; i++) {
        strings_clear(&job.segments[i].inherited);
        task_segment_clear(&job.segments[i]);
    }
    free(job.segments);
    return brief;
}

/* Returns a file of what launcher/sweep/task_job.h describes. Takes over `brief`. */
static int write_orders(const struct shift *shift, json_object *brief)
{
    const struct part *part = shift->part;
    const struct pin_placement *placement = cores_placement(shift->cores);
    json_object *segments = json_object_new_array();
    for (size_t i = 0; i < part->nranks; i++)
        pin_json_append(&segments, pin_json_int(part->of_rank[i] - part->programs));
    json_object *orders =
        PIN_OBJECT({"brief", brief}, {"host", pin_json_text(shift->cores->up->name)},
                   {"request", pin_request_to_json(&part->request)}, {"segments", segments});
    if (placement)
        pin_json_put(&orders, "placement", pin_placement_to_json(placement));
    int file = memfd_create("task", MFD_CLOEXEC);
    if (file < 0 || json_object_to_fd(file, must(orders), JSON_C_TO_STRING_PLAIN) < 0 ||
        lseek(file, 0, SEEK_SET) < 0)
        die("cannot start a task");
    json_object_put(orders);
    return file;
}

static int start_task_job(struct shift *shift, const struct task *task)
{
    struct pin_error err;
    json_object *brief = brief_of_task(shift, task, &err);
    if (!brief) {
        uplink_fail(shift->cores->up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
        return -1;
    }
    struct segment segment = {.argv = {(char *[]){(char *)"pinrun", (char *)TASK_OPTION, NULL}, 2},
                              .directory = (char *)"."};
    struct program program = {
        .segment = &segment, .file = (char *)"/proc/self/exe", .env = shift->env};
    return spawn(shift, &program, write_orders(shift, brief));
}

static void report_binding(const struct shift *shift, const struct task *task)
{
    char *cpus = env_cpu_list(cores_placement(shift->cores) ? &shift->whole : NULL);
    uplink_note(shift->cores->up, "task %zu pid %d host %s cpus %s", task->number,
                shift->supervisor.pids[0], shift->cores->up->name, cpus);
    free(cpus);
}

void shift_start(struct shift *shift, const struct task *task)
{
    const struct job *job = &shift->part->brief->job;
    shift->outcome = (struct outcome){.start = task_clock(), .status = EXIT_LAUNCHER};
    shift->has_failed = shift->is_overdue = false;
    shift->ended_by = 0;
    shift->began = pin_now();
    snprintf(shift->subject, sizeof shift->subject, "task %zu", task->number);
    supervisor_begin(&shift->supervisor);
    if ((job->sweep.task_is_job ? start_task_job : start_lone_process)(shift, task) < 0)
        return;
    timer_start(shift->deadline, job->sweep.timeout ?: NO_LIMIT);
    if (job->report_bindings)
        report_binding(shift, task);
}
