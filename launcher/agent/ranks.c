#include "launcher/agent/ranks.h"

#include <stdlib.h>

#include "launcher/agent/container/container.h"
#include "launcher/agent/devices/devices.h"
#include "launcher/agent/setup/buffering.h"
#include "launcher/agent/setup/env.h"
#include "launcher/agent/setup/savings.h"
#include "launcher/agent/setup/tool.h"
#include "launcher/agent/setup/torch.h"
#include "launcher/agent/stacks/rank_stacks.h"
#include "launcher/batch/batch.h"
#include "launcher/util/exit.h"
#include "launcher/util/signals.h"
#include "libpin/sys/shm_folder.h"

static void remove_files(struct ranks *ranks)
{
    follow_stop(&ranks->follow);
    event_drop(&ranks->thread_watch.timer);
    event_drop(&ranks->memory.timer);
    container_watch_stop(&ranks->container_watch);
    pin_shm_remove(ranks->folder);
    pin_shm_sweep(); /* a launch inside a rank may just have been killed */
}

void ranks_clean_up(struct ranks *ranks)
{
    if (ranks->supervisor.phase != SUPERVISOR_IDLE) {
        supervisor_kill(&ranks->supervisor);
        remove_files(ranks);
    }
    counter_stop(&ranks->counter);
    task_numbers_release(&ranks->task_numbers);
    cores_release(ranks->cores);
}

static void finish(struct ranks *ranks)
{
    bool has_failed = ranks->cause.has_failure || ranks->supervisor.phase > SUPERVISOR_WORKING;
    json_object *report =
        has_failed ? cause_report(&ranks->cause, ranks->supervisor.streams) : NULL;
    ranks_clean_up(ranks);
    uplink_send(ranks->up, FRAME_DONE, 0, report);
}

/* Only the head knows whether the job has succeeded on every host. */
static void on_over(void *context, bool has_leftovers)
{
    struct ranks *ranks = context;
    if (ranks->meter)
        meter_stop(ranks->meter);
    if (has_leftovers)
        uplink_send(ranks->up, FRAME_LEFTOVERS, 0, NULL);
    else
        finish(ranks);
}

static void disown_leftovers(struct ranks *ranks)
{
    if (ranks->supervisor.phase == SUPERVISOR_IDLE)
        return;
    remove_files(ranks);
    supervisor_disown(&ranks->supervisor);
    finish(ranks);
}

static void take_signal(struct ranks *ranks, int signal)
{
    struct supervisor *supervisor = &ranks->supervisor;
    if (supervisor->phase == SUPERVISOR_IDLE)
        return;
    if (signal_ends_job(signal) && supervisor_awaits_output(supervisor))
        uplink_fail(ranks->up, FAILURE_OF_HOST, EXIT_SIGNAL + signal,
                    "the job was ended before its output was complete");
    if (signal_ends_job(signal) && supervisor->is_over)
        finish(ranks);
    else
        supervisor_signal(supervisor, signal);
}

/* Not for a rank that was told to end. */
static void note_failure(struct ranks *ranks, size_t local_rank, int status)
{
    if (ranks->supervisor.phase == SUPERVISOR_WORKING &&
        (ranks->failures.failed || ranks->failures.has_tolerated))
        cause_on_failure(&ranks->cause, local_rank, status);
}

static void on_mpi_event(void *context, const struct mpi_event *event)
{
    struct ranks *ranks = context;
    if (event->kind == MPI_EVENT_ABORTED || event->kind == MPI_EVENT_UNSUPPORTED)
        streams_catch_up(ranks->supervisor.streams, event->local_rank);
    failures_on_event(&ranks->failures, event);
    if (event->kind == MPI_EVENT_JOINED)
        cause_on_joined(&ranks->cause, event->local_rank);
    if (event->kind == MPI_EVENT_ABORTED)
        note_failure(ranks, event->local_rank, 0);
}

static void on_exiting(void *context, size_t local_rank)
{
    struct ranks *ranks = context;
    memory_last_look(&ranks->memory, local_rank);
    if (ranks->meter)
        meter_last_look(ranks->meter, local_rank);
}

static void on_exited(void *context, size_t local_rank, int status, const struct rusage *used)
{
    struct ranks *ranks = context;
    counter_add_rank(&ranks->counter, local_rank, used);
    if (ranks->meter)
        meter_send(ranks->meter, local_rank, used, memory_peak(&ranks->memory, local_rank),
                   ranks->follow.moves.ranks[local_rank].moves, ranks->up);
    if (ranks->wireup)
        wireup_catch_up(ranks->wireup, local_rank);
    if (ranks->supervisor.phase != SUPERVISOR_KILLED)
        memory_on_exit(&ranks->memory, local_rank, status, used);
    failures_on_exit(&ranks->failures, local_rank, status);
    note_failure(ranks, local_rank, status);
    if (supervisor_awaits_output(&ranks->supervisor))
        uplink_send(ranks->up, FRAME_EXITED, 0, NULL);
}

static void on_wants_terminal(void *context, size_t local_rank)
{
    const struct ranks *ranks = context;
    uplink_warn(ranks->up, "terminal",
                "rank %d is stopped, as it wants the terminal itself, perhaps for a password; "
                "ranks have only stdin, so end the job and start it with --pty=%d",
                ranks->part->ranks[local_rank], ranks->part->ranks[local_rank]);
}

static void complete_environment(struct ranks *ranks, struct strings *env, size_t local_rank)
{
    const struct part *part = ranks->part;
    const struct pin_placement *placement = cores_placement(ranks->cores);
    const struct pin_domain *domain = placement ? &placement->domains[local_rank] : NULL;
    env_set_rank(env, part->jobspec, part->ranks[local_rank], local_rank, domain);
    const struct job *job = &part->jobspec->job;
    if (job->torch)
        torch_set_rank(env, part, &ranks->layout, local_rank, domain);
    bool sees_all = job->torch || job->all_gpus_visible;
    /* A program that starts the ranks itself needs all of the batch job's GPUs too. */
    if (!sees_all && pin_request_ngpus(&part->request) == 0 &&
        !(job->no_wireup && part->nranks == 1))
        batch_bind_gpus(env, &part->of_rank[local_rank]->segment->settings,
                        &(struct batch_rank){local_rank, domain ? domain->cpus : NULL, "",
                                             &ranks->task_numbers});
    if (placement && sees_all)
        devices_export_all_gpus(env, placement);
    else if (placement)
        devices_export_gpus(env, placement, local_rank);
    if (domain && part->assigns_cards)
        devices_export_cards(env, domain);
}

/* What one rank runs: its segment's program, as a container and a tool change it. */
struct command {
    struct program program;
    struct segment segment;
    struct strings container_argv;
    struct tool tool;
};

static void command_clear(struct command *command)
{
    strings_clear(&command->program.env);
    strings_clear(&command->container_argv);
    tool_clear(&command->tool);
}

static int connect_to_wireup(struct ranks *ranks, struct command *command, struct exec *exec)
{
    struct program *program = &command->program;
    exec->pmi_number = wireup_pmi_number(ranks->wireup);
    exec->pmi = wireup_connect(ranks->wireup, exec->local_rank, &program->env);
    if (exec->pmi < 0) {
        exec_refuse_descriptors(ranks->up);
        return -1;
    }
    command->container_argv = container_prepare(program, &program->env, ranks->up);
    if (command->container_argv.count > 0) {
        command->segment = *program->segment;
        command->segment.argv = command->container_argv;
        program->segment = &command->segment;
    }
    return 0;
}

static int prepare_rank(struct ranks *ranks, size_t local_rank, struct command *command,
                        struct exec *exec)
{
    const struct part *part = ranks->part;
    const struct pin_placement *bound = cores_binding(ranks->cores);
    *command = (struct command){.program = *part->of_rank[local_rank]};
    command->program.env = strings_copy(&command->program.env);
    complete_environment(ranks, &command->program.env, local_rank);
    *exec = (struct exec){.jobspec = part->jobspec,
                          .program = &command->program,
                          .local_rank = local_rank,
                          .rank = part->ranks[local_rank],
                          .stdio = {-1, -1, -1},
                          .pty = ranks->ptys[part->of_rank[local_rank] - part->programs],
                          .pmi = -1,
                          .cpus = bound ? bound->domains[local_rank].cpus : NULL,
                          .mems = bound ? bound->domains[local_rank].mems : NULL};
    if (ranks->wireup && connect_to_wireup(ranks, command, exec) < 0)
        return -1;
    if (!tool_init(&command->tool, exec->program, &part->jobspec->job, exec->rank))
        return 0;
    exec->program = &command->tool.program;
    return part_find_program(&command->tool.program, ranks->up);
}

/* Starts every stride'th rank from `first` on. */
static int start_batch(struct ranks *ranks, size_t first, size_t stride)
{
    size_t count = howmany(ranks->part->nranks - first, stride), nprepared = 0;
    struct command *commands = xcalloc(count, sizeof *commands);
    struct exec *execs = xcalloc(count, sizeof *execs);
    int result = 0;
    for (; result == 0 && nprepared < count; nprepared++)
        result = prepare_rank(ranks, first + nprepared * stride, &commands[nprepared],
                              &execs[nprepared]);
    if (result == 0)
        result = supervisor_start(&ranks->supervisor, execs, count);
    for (size_t i = 0; i < nprepared; i++) {
        pin_close(&execs[i].pmi);
        command_clear(&commands[i]);
    }
    free(execs);
    free(commands);
    return result;
}

/* Until a batch has started, the agent also holds the ranks' ends of their streams. */
static size_t batch_size(size_t nranks)
{
    enum { MOST = 32, OWN_FILES = 64, FILES_A_RANK = 12 };
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur >= OWN_FILES + FILES_A_RANK * nranks ? MOST : 1;
}

/* Neighbours may share a CPU, so a batch is drawn from all over the host. */
static int start_all(struct ranks *ranks)
{
    size_t nranks = ranks->part->nranks, nbatches = howmany(nranks, batch_size(nranks));
    for (size_t first = 0; first < nbatches; first++) {
        if (start_batch(ranks, first, nbatches) < 0)
            return -1;
    }
    return 0;
}

static void report_bindings(const struct ranks *ranks)
{
    const struct pin_placement *placement = cores_placement(ranks->cores);
    for (size_t i = 0; i < ranks->part->nranks; i++) {
        char *cpus = env_cpu_list(placement ? &placement->domains[i] : NULL);
        uplink_note(ranks->up, "rank %d pid %d host %s cpus %s%s", ranks->part->ranks[i],
                    ranks->supervisor.pids[i], ranks->up->name, cpus,
                    cores_claimed(ranks->cores) ? "" : " (not pinned)");
        free(cpus);
    }
}

static void prepare(struct ranks *ranks, const struct pin_placement *bound)
{
    struct part *part = ranks->part;
    const struct jobspec *jobspec = part->jobspec;
    ranks->launched = true;
    ranks->folder = xstrdup(pin_shm_folder(jobspec->token, ranks->node_id).text);
    ranks->ptys = xcalloc(jobspec->job.nsegments, sizeof *ranks->ptys);
    failures_init(&ranks->failures, ranks->base, part, ranks->supervisor.pids, ranks->layout.size,
                  ranks->up);
    ranks->cause = (struct cause){ranks->up, part, &ranks->layout, .pids = ranks->supervisor.pids};
    if (!jobspec->job.no_wireup) {
        /* Held until the agent exits. If it fails, only an MPI library will mind, and say so. */
        pin_shm_hold(ranks->folder, ranks->cores->ask.reply.fds[PIN_FD_LIFELINE]);
        ranks->wireup = wireup_create(&(struct pmix_config){ranks->base,
                                                            ranks->up,
                                                            part,
                                                            &ranks->layout,
                                                            ranks->node_id,
                                                            bound,
                                                            ranks->folder,
                                                            {on_mpi_event, ranks}});
    }
    savings_tune(part, ranks->layout.world_info.absent_hardware);
    savings_export_topology(part, ranks->folder);
    enum contention contention = cores_warn(ranks->cores);
    if (contention != CONTENTION_NONE && ranks->layout.world_info.world > 0)
        contention = CONTENTION_OWN_JOB; /* it shares with the world that spawned it */
    for (size_t i = 0; i < jobspec->job.nsegments; i++) {
        if (!part->programs[i].segment)
            continue;
        env_add_shared(&part->programs[i].env, &part->programs[i].config,
                       &(struct env_job){jobspec, ranks->folder, ranks->layout.size, part->nranks,
                                         ranks->layout.world_info.universe, contention});
        if (ranks->wireup)
            wireup_export(ranks->wireup, &part->programs[i].env);
        ranks->ptys[i] = buffering_prepare(&part->programs[i], jobspec);
    }
}

static void supervise(struct ranks *ranks, json_object *layout)
{
    static const struct supervisor_calls calls = {on_exiting, on_exited, on_wants_terminal,
                                                  on_over};
    const struct jobspec *jobspec = ranks->part->jobspec;
    const struct output_rules *rules = &jobspec->job.output;
    ranks->supervisor = (struct supervisor){
        .cores = ranks->cores,
        .tree = ranks->tree,
        .nranks = ranks->part->nranks,
        .calls = &calls,
        .context = ranks,
        .subject = "the ranks",
        .terminal = rank_terminal_create(ranks->base, layout, jobspec, ranks->up),
        .shows_prompts = jobspec->has_terminal || rules->line_buffered || rules->as_mpirun};
    supervisor_init(&ranks->supervisor);
    rank_stacks_init(ranks->cores, ranks->supervisor.pids, NULL);
    supervisor_begin(&ranks->supervisor);
}

static void watch_usage(struct ranks *ranks)
{
    ranks->memory = (struct memory){
        .failures = &ranks->failures, .cores = ranks->cores, .pids = ranks->supervisor.pids};
    memory_watch(&ranks->memory, ranks->base);
    ranks->counter = (struct counter){.cores = ranks->cores, .memory = &ranks->memory};
    counter_start(&ranks->counter);
    if (ranks->part->jobspec->job.report)
        ranks->meter = meter_create(ranks->base, ranks->part, cores_claimed(ranks->cores),
                                    ranks->supervisor.pids);
}

static void watch_threads(struct ranks *ranks)
{
    const struct pin_placement *placement = cores_claimed(ranks->cores);
    if (!placement)
        return;
    thread_watch_check_programs(ranks->part, ranks->up);
    ranks->thread_watch = (struct thread_watch){.up = ranks->up,
                                                .part = ranks->part,
                                                .placement = placement,
                                                .pids = ranks->supervisor.pids,
                                                .bound = cores_binding(ranks->cores),
                                                .former = ranks->follow.moves.former};
    thread_watch_start(&ranks->thread_watch, ranks->base);
}

static void on_moved(void *context)
{
    struct ranks *ranks = context;
    counter_update(&ranks->counter);
    if (!ranks->thread_watch.placement)
        watch_threads(ranks);
    if (ranks->meter)
        meter_set_placement(ranks->meter, cores_claimed(ranks->cores));
}

void ranks_launch(struct ranks *ranks, json_object *layout)
{
    struct pin_error err;
    if (layout_from_json(&ranks->layout, layout, &err) < 0) {
        uplink_fail(ranks->up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
        uplink_send(ranks->up, FRAME_DONE, 0, NULL);
        return;
    }
    ranks->node_id = layout_run_of(&ranks->layout, (size_t)ranks->part->ranks[0])->node_id;
    follow_catch_up(ranks->cores);
    const struct pin_placement *bound = cores_binding(ranks->cores);
    supervise(ranks, layout);
    prepare(ranks, bound);
    watch_usage(ranks);
    bool started = start_all(ranks) == 0;
    memory_on_started(&ranks->memory);
    pin_ask_started(&ranks->cores->ask, ranks->supervisor.pids);
    if (started && ranks->part->jobspec->job.report_bindings)
        report_bindings(ranks);
    ranks->follow =
        (struct follow){ranks->cores, ranks->supervisor.pids, on_moved, .context = ranks};
    follow_start(&ranks->follow);
    ranks->container_watch = (struct container_watch){ranks->cores, .pids = ranks->supervisor.pids};
    container_watch_start(&ranks->container_watch);
    watch_threads(ranks);
}

void ranks_receive(struct ranks *ranks, const struct frame *frame)
{
    if (frame->type == FRAME_SIGNAL)
        take_signal(ranks, (int)frame->arg);
    else if (frame->type == FRAME_DISOWN)
        disown_leftovers(ranks);
    else if (frame->type == FRAME_PEER_GONE)
        failures_on_peer_gone(&ranks->failures, frame);
    else if (frame->type == FRAME_GET_STACKS)
        rank_stacks_answer(frame);
    else if (frame->type == FRAME_INPUT)
        streams_input(ranks->supervisor.streams, frame->body, frame->length);
    else if (frame->type == FRAME_CREDIT)
        streams_credit(ranks->supervisor.streams, frame->arg);
    else if (frame->type == FRAME_KEYS || frame->type == FRAME_RESIZE)
        rank_terminal_receive(ranks->supervisor.terminal, frame);
    else if (ranks->wireup)
        wireup_receive(ranks->wireup, frame);
}
