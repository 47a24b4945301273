#include "launcher/agent/shift.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/env.h"
#include "launcher/agent/spawn.h"
#include "launcher/devices.h"
#include "launcher/exit.h"
#include "launcher/reach/remains.h"

/* As for a job's last rank: something like `> >(tee log)` may finish what it was given. */
enum { LINGER_MS = 250, LINGER_BYTES = 64 << 20 };

void shift_clear_away(struct shift *shift)
{
    if (!shift->pid)
        return;
    kill(-shift->pid, SIGKILL);
    remains_kill(NULL);
    if (shift->part->brief->job.sweep.task_is_job)
        remains_sweep(); /* its agent may just have been killed */
    shift->pid = shift->leader = 0;
}

static void finish(struct shift *shift)
{
    event_del(shift->deadline);
    shift_clear_away(shift);
    streams_finish(shift->streams);
    event_del(shift->linger);
    shift->outcome.milliseconds = pin_now() - shift->began;
    if (shift->outcome.timed_out)
        shift->outcome.status = EXIT_TIMEOUT;
    else if (shift->ended_by && shift->outcome.status == 0) /* it has obeyed, not finished */
        shift->outcome.status = EXIT_SIGNAL + shift->ended_by;
    uplink_send(shift->cores->up, FRAME_TASK_ENDED, 0, outcome_to_json(&shift->outcome));
    event_active(shift->over, EV_TIMEOUT, 0);
}

/* A wrapper script dies of SIGTERM at once, while its solver may have a checkpoint to write. */
static bool is_over(const struct shift *shift)
{
    return shift->pid && !shift->leader &&
           (!shift->winding_down || shift->killed || kill(-shift->pid, 0) < 0);
}

static EVENT_HANDLER(on_linger_over, struct shift, shift)
{
    struct streams *streams = shift->streams;
    if (!is_over(shift))
        return;
    if (!shift->killed && !streams_are_closed(streams) && streams_were_held_up(streams) &&
        streams_sent(streams) - shift->sent_at_end < LINGER_BYTES)
        timer_start(shift->linger, LINGER_MS);
    else
        finish(shift);
}

static void linger_if_over(struct shift *shift)
{
    if (is_over(shift) && streams_are_closed(shift->streams))
        finish(shift);
    else if (is_over(shift) && !event_pending(shift->linger, EV_TIMEOUT, NULL))
        timer_start(shift->linger, LINGER_MS);
}

static void note_end(struct shift *shift, int status)
{
    shift->leader = 0;
    shift->outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    shift->outcome.status =
        WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    streams_catch_up(shift->streams, 0);
    shift->sent_at_end = streams_sent(shift->streams);
}

static EVENT_HANDLER(on_child, struct shift, shift)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == shift->leader && !WIFSTOPPED(status))
            note_end(shift, status);
        else if (pid == shift->leader &&
                 (WSTOPSIG(status) == SIGTTIN || WSTOPSIG(status) == SIGTTOU))
            uplink_warn(shift->cores->up, "terminal",
                        "a task is stopped, as it wants the terminal, perhaps for a password; "
                        "tasks can have no input");
    }
    linger_if_over(shift);
}

void shift_signal(struct shift *shift, int signal)
{
    if (!shift->pid)
        return;
    if (kill(-shift->pid, signal) < 0 && shift->leader)
        kill(shift->leader, signal); /* it has left its group */
    if (shift->leader && task_is_ended_by(signal))
        shift->ended_by = signal;
    shift->winding_down |= signal == SIGTERM || signal == SIGHUP;
    shift->killed |= signal == SIGKILL;
    linger_if_over(shift);
}

static EVENT_HANDLER(on_deadline, struct shift, shift)
{
    if (shift->outcome.timed_out) {
        shift_signal(shift, SIGKILL);
    } else if (shift->leader) {
        shift->outcome.timed_out = true;
        timer_start(shift->deadline, shift->part->brief->job.kill_after);
        shift_signal(shift, SIGTERM);
        shift_signal(shift, SIGCONT);
    }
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
    env_add_job(&env, brief, NULL, 1, 1, yield);
    env_set_rank(&env, brief, 0, 0, domain);
    return env;
}

void shift_init(struct shift *shift, const struct part *part, const struct cores *cores,
                struct event *over)
{
    const struct pin_placement *placement = cores_placement(cores);
    /* This end of the tether is never closed: it is there to be closed by the slot's death. */
    int tether[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, tether) < 0)
        die("cannot start a slot");
    *shift = (struct shift){.part = part,
                            .cores = cores,
                            .tether = tether[1],
                            .over = over,
                            .linger = timer_new(cores->base, on_linger_over, shift),
                            .deadline = timer_new(cores->base, on_deadline, shift)};
    shift->streams = streams_create(cores->base, part->brief, 1, cores->up, shift->linger);
    bool yield = cores_warn(cores);
    if (placement)
        join_domains(&shift->whole, placement);
    if (placement && !cores->ask.pretend) /* so that no task has to be moved there */
        pin_affinity_set(0, shift->whole.cpus);
    shift->env = part->brief->job.sweep.task_is_job ? task_job_env(part->brief)
                                                    : lone_process_env(shift, yield);
    event_add(watch_new(cores->base, SIGCHLD, EV_SIGNAL, on_child, shift), NULL);
}

/* Takes over `input`, which is -1 for none. */
static pid_t spawn(struct shift *shift, const struct program *program, int input)
{
    const struct cores *cores = shift->cores;
    const struct brief *brief = shift->part->brief;
    bool bound = cores_placement(cores) && !cores->ask.pretend;
    struct spawn spawn = {.brief = brief,
                          .program = program,
                          .pmi = -1,
                          .tether = shift->tether,
                          .claim = cores->ask.reply.fds,
                          .cpus = bound ? shift->whole.cpus : NULL,
                          .mems =
                              bound && !brief->job.sweep.task_is_job ? shift->whole.mems : NULL};
    if (streams_open(shift->streams, 0, 0, spawn.stdio) < 0)
        die("cannot connect a task");
    if (input >= 0) {
        close(spawn.stdio[0]);
        spawn.stdio[0] = input;
    }
    pid_t pid = spawn_rank(&spawn, cores->up);
    for (size_t i = 0; i < PIN_COUNT(spawn.stdio); i++)
        close(spawn.stdio[i]);
    return pid;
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
        devices_export(
            env, &(struct pin_placement){&shift->whole, 1, .gpu_vendor = placement->gpu_vendor}, 0);
    return segment;
}

static pid_t start_lone_process(struct shift *shift, const struct task *task)
{
    const char *file = shift->part->programs->file;
    struct segment segment = fit_to_task(shift, task, 0, &shift->env);
    struct program program = {
        .segment = &segment, .file = file ? xstrdup(file) : NULL, .env = shift->env};
    pid_t pid = file || part_find_program(&program, shift->cores->up) == 0
                    ? spawn(shift, &program, -1)
                    : -1;
    free(program.file);
    task_segment_clear(&segment);
    return pid;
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

static pid_t start_task_job(struct shift *shift, const struct task *task)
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
    char *text = xformat("task %zu pid %d host %s cpus %s", task->number, shift->pid,
                         shift->cores->up->name, cpus);
    uplink_send(shift->cores->up, FRAME_NOTE, 0, must(PIN_OBJECT({"text", pin_json_text(text)})));
    free(text);
    free(cpus);
}

void shift_start(struct shift *shift, const struct task *task)
{
    const struct job *job = &shift->part->brief->job;
    shift->outcome = (struct outcome){.start = task_clock(), .status = EXIT_LAUNCHER};
    shift->winding_down = shift->killed = false;
    shift->ended_by = 0;
    shift->began = pin_now();
    pid_t pid = (job->sweep.task_is_job ? start_task_job : start_lone_process)(shift, task);
    if (pid < 0) {
        finish(shift);
        return;
    }
    shift->pid = shift->leader = pid;
    timer_start(shift->deadline, job->sweep.timeout ?: NO_LIMIT);
    if (job->report_bindings)
        report_binding(shift, task);
}
