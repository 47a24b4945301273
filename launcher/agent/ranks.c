#include "launcher/agent/ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/env.h"
#include "launcher/agent/spawn.h"
#include "launcher/devices.h"
#include "launcher/exit.h"
#include "launcher/reach/remains.h"

/* After the last rank, for something like `> >(tee log)` to finish what it was given. The time
 * starts again while a slow reader holds that up, but not for ever, as it may be `yes &`. */
enum { LINGER_MS = 250, LINGER_BYTES = 64 << 20 };

static void signal_groups(const struct ranks *ranks, int signal)
{
    for (size_t i = 0; i < ranks->part->nranks; i++) {
        if (ranks->groups[i] > 0)
            kill(-ranks->groups[i], signal);
        if (ranks->pids[i] > 0 && kill(-ranks->pids[i], signal) < 0)
            kill(ranks->pids[i], signal); /* it has left its group */
    }
}

void ranks_clear_away(struct ranks *ranks)
{
    if (ranks->present) {
        signal_groups(ranks, SIGKILL);
        remains_kill(ranks->tree);
        remains_remove(ranks->folder);
        remains_sweep(); /* a launch inside a rank may just have been killed */
    }
    ranks->present = false;
    cores_release(ranks->cores);
}

/* A wrapper script dies of SIGTERM at once, while its solver may have a checkpoint to write. */
static bool are_over(struct ranks *ranks)
{
    bool over = ranks->present && ranks->nrunning == 0;
    for (size_t i = 0; ranks->phase != RANKS_WORKING && i < ranks->part->nranks; i++) {
        if (ranks->groups[i] > 0 &&
            (ranks->phase == RANKS_KILLED || kill(-ranks->groups[i], 0) < 0))
            ranks->groups[i] = 0;
        over &= ranks->groups[i] == 0;
    }
    return over;
}

static EVENT_HANDLER(on_linger_over, struct ranks, ranks)
{
    if (!are_over(ranks))
        return;
    if (ranks->phase == RANKS_WORKING && !streams_are_closed(ranks->streams) &&
        streams_were_held_up(ranks->streams) &&
        streams_sent(ranks->streams) - ranks->sent_at_end < LINGER_BYTES) {
        timer_start(ranks->linger, LINGER_MS);
        return;
    }
    event_drop(&ranks->conduct.timer);
    event_drop(&ranks->memory.timer);
    if (ranks->meter)
        meter_stop(ranks->meter);
    ranks_clear_away(ranks);
    streams_finish(ranks->streams);
    uplink_send(ranks->up, FRAME_DONE, 0, NULL);
}

static void linger_if_over(struct ranks *ranks)
{
    if (!are_over(ranks) || event_pending(ranks->linger, EV_TIMEOUT, NULL))
        return;
    ranks->sent_at_end = streams_sent(ranks->streams);
    if (streams_are_closed(ranks->streams))
        on_linger_over_body(ranks);
    else
        timer_start(ranks->linger, LINGER_MS);
}

void ranks_signal(struct ranks *ranks, int signal)
{
    if (!ranks->present)
        return;
    signal_groups(ranks, signal);
    /* Not SIGINT, which a script's background jobs ignore; a shell outlives it anyway. */
    if (signal == SIGKILL)
        ranks->phase = RANKS_KILLED;
    else if ((signal == SIGTERM || signal == SIGHUP) && ranks->phase == RANKS_WORKING)
        ranks->phase = RANKS_WINDING_DOWN;
    linger_if_over(ranks);
}

static void on_mpi_event(void *context, const struct mpi_event *event)
{
    struct ranks *ranks = context;
    if (event->kind == MPI_EVENT_ABORTED || event->kind == MPI_EVENT_UNSUPPORTED)
        streams_catch_up(ranks->streams, event->local_rank);
    verdict_on_event(&ranks->verdict, event);
}

static void reap(struct ranks *ranks, size_t local_rank)
{
    pid_t pid = ranks->pids[local_rank];
    int status = 0;
    struct rusage used = {0};
    if (ranks->meter)
        meter_last_look(ranks->meter, local_rank);
    wait4(pid, &status, 0, &used);
    if (ranks->meter)
        meter_send(ranks->meter, local_rank, &used, memory_peak(&ranks->memory, local_rank),
                   ranks->up);
    if (ranks->phase == RANKS_WINDING_DOWN)
        ranks->groups[local_rank] = pid;
    ranks->pids[local_rank] = 0;
    ranks->nrunning--;
    if (ranks->wireup)
        wireup_catch_up(ranks->wireup, local_rank);
    streams_catch_up(ranks->streams, local_rank);
    if (ranks->phase != RANKS_KILLED)
        memory_on_exit(&ranks->memory, local_rank, status, &used);
    verdict_on_exit(&ranks->verdict, local_rank, status);
}

/* It stays in /proc until it is waited for again. */
static bool peek_at_child(siginfo_t *child)
{
    child->si_pid = 0;
    return waitid(P_ALL, 0, child, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           child->si_pid > 0;
}

static EVENT_HANDLER(on_child, struct ranks, ranks)
{
    for (siginfo_t child; peek_at_child(&child);) {
        size_t i = 0, nranks = ranks->part->nranks;
        while (i < nranks && ranks->pids[i] != child.si_pid)
            i++;
        bool stopped = child.si_code == CLD_STOPPED || child.si_code == CLD_TRAPPED;
        if (i < nranks && stopped)
            verdict_on_stop(&ranks->verdict, i, child.si_status);
        if (i < nranks && !stopped)
            reap(ranks, i);
        else
            waitid(P_PID, (id_t)child.si_pid, &child, (stopped ? WSTOPPED : WEXITED) | WNOHANG);
    }
    linger_if_over(ranks);
}

static void complete_environment(struct ranks *ranks, struct strings *env, size_t local_rank)
{
    const struct part *part = ranks->part;
    const struct pin_placement *placement = cores_placement(ranks->cores);
    const struct pin_domain *domain = placement ? &placement->domains[local_rank] : NULL;
    env_set_rank(env, part->brief, part->ranks[local_rank], local_rank, domain);
    /* A launcher would carry this host's cards to others. */
    if (placement && (!part->brief->job.no_wireup || pin_request_ngpus(&part->request) > 0))
        devices_export(env, placement, local_rank);
}

/* The agent's end of the tether is never closed: it is there to be closed by the agent's death. */
static int open_channels(struct ranks *ranks, size_t local_rank, struct spawn *spawn,
                         struct strings *env)
{
    int tether[2];
    if (streams_open(ranks->streams, local_rank, ranks->part->ranks[local_rank], spawn->stdio) <
            0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, tether) < 0)
        return -1;
    spawn->tether = tether[1];
    if (!ranks->wireup)
        return 0;
    spawn->pmi_number = wireup_pmi_number(ranks->wireup);
    return spawn->pmi = wireup_connect(ranks->wireup, local_rank, env);
}

static int start_rank(struct ranks *ranks, size_t local_rank, const struct pin_placement *bound)
{
    struct program program = *ranks->part->of_rank[local_rank];
    program.env = strings_copy(&program.env);
    complete_environment(ranks, &program.env, local_rank);
    struct spawn spawn = {.brief = ranks->part->brief,
                          .program = &program,
                          .pmi = -1,
                          .tether = -1,
                          .claim = ranks->cores->ask.reply.fds,
                          .cpus = bound ? bound->domains[local_rank].cpus : NULL,
                          .mems = bound ? bound->domains[local_rank].mems : NULL};
    pid_t pid = -1;
    if (open_channels(ranks, local_rank, &spawn, &program.env) < 0)
        uplink_fail(ranks->up, FAILURE_OF_HOST, EXIT_LAUNCHER,
                    "cannot connect rank %d: %s; raise 'ulimit -Hn' to 6 files a rank",
                    ranks->part->ranks[local_rank], strerror(errno));
    else
        pid = spawn_rank(&spawn, ranks->up);
    int *ends[] = {&spawn.stdio[0], &spawn.stdio[1], &spawn.stdio[2], &spawn.pmi, &spawn.tether};
    for (size_t i = 0; i < PIN_COUNT(ends); i++)
        pin_close(ends[i]);
    strings_clear(&program.env);
    if (pid < 0)
        return -1;
    ranks->pids[local_rank] = pid;
    ranks->nrunning++;
    return 0;
}

/* Where neighbours double up, the CPUs take turns: each start waits for its rank to reach exec,
 * and would queue behind the rank before it. */
static int start_all(struct ranks *ranks, const struct pin_placement *bound)
{
    size_t nranks = ranks->part->nranks;
    size_t stride = bound ? howmany(nranks, (size_t)MAX(hwloc_bitmap_weight(bound->cpus), 1)) : 1;
    for (size_t first = 0; first < stride; first++) {
        for (size_t i = first; i < nranks; i += stride) {
            if (start_rank(ranks, i, bound) < 0)
                return -1;
        }
    }
    return 0;
}

static void report_bindings(const struct ranks *ranks)
{
    const struct pin_placement *placement = cores_placement(ranks->cores);
    for (size_t i = 0; i < ranks->part->nranks; i++) {
        char *cpus = env_cpu_list(placement ? &placement->domains[i] : NULL);
        char *text = xformat("rank %d pid %d host %s cpus %s%s", ranks->part->ranks[i],
                             ranks->pids[i], ranks->up->name, cpus,
                             placement && !ranks->part->brief->job.floating ? "" : " (not pinned)");
        uplink_send(ranks->up, FRAME_NOTE, 0, must(PIN_OBJECT({"text", pin_json_text(text)})));
        free(text);
        free(cpus);
    }
}

static void prepare(struct ranks *ranks, const struct pin_placement *bound)
{
    struct part *part = ranks->part;
    const struct brief *brief = part->brief;
    ranks->pids = xcalloc(part->nranks, sizeof *ranks->pids);
    ranks->groups = xcalloc(part->nranks, sizeof *ranks->groups);
    ranks->launched = ranks->present = true;
    ranks->folder = remains_folder(brief->token, ranks->share);
    ranks->linger = timer_new(ranks->base, on_linger_over, ranks);
    ranks->streams = streams_create(ranks->base, brief, part->nranks, ranks->up, ranks->linger);
    verdict_init(&ranks->verdict, part, ranks->layout.size, ranks->up);
    if (!brief->job.no_wireup) {
        /* Held until the agent exits. If it fails, only an MPI library will mind, and say so. */
        remains_hold(ranks->folder);
        ranks->wireup = wireup_create(&(struct pmix_config){ranks->base,
                                                            ranks->up,
                                                            part,
                                                            &ranks->layout,
                                                            ranks->share,
                                                            bound,
                                                            ranks->folder,
                                                            {on_mpi_event, ranks}});
    }
    bool yield = cores_warn(ranks->cores);
    for (size_t i = 0; i < brief->job.nsegments; i++) {
        if (!part->programs[i].segment)
            continue;
        env_add_job(&part->programs[i].env, brief, ranks->folder, ranks->layout.size, part->nranks,
                    yield);
        if (ranks->wireup)
            wireup_export(ranks->wireup, &part->programs[i].env);
    }
    /* Only now: a daemon that was started for the claim must not become this process's child. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    event_add(watch_new(ranks->base, SIGCHLD, EV_SIGNAL, on_child, ranks), NULL);
}

static void watch_usage(struct ranks *ranks)
{
    ranks->memory = (struct memory){.verdict = &ranks->verdict, .pids = ranks->pids};
    memory_watch(&ranks->memory, ranks->base);
    if (ranks->part->brief->job.report)
        ranks->meter =
            meter_create(ranks->base, ranks->part, cores_placement(ranks->cores), ranks->pids);
}

static void watch_conduct(struct ranks *ranks, bool bound)
{
    const struct pin_placement *placement = cores_placement(ranks->cores);
    if (!placement || ranks->part->brief->job.floating)
        return;
    conduct_check_programs(ranks->part, ranks->up);
    ranks->conduct = (struct conduct){.up = ranks->up,
                                      .part = ranks->part,
                                      .placement = placement,
                                      .pids = ranks->pids,
                                      .bound = bound};
    conduct_watch(&ranks->conduct, ranks->base);
}

void ranks_launch(struct ranks *ranks, json_object *layout)
{
    struct pin_error err;
    if (layout_from_json(&ranks->layout, layout, &err) < 0) {
        uplink_fail(ranks->up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
        uplink_send(ranks->up, FRAME_DONE, 0, NULL);
        return;
    }
    ranks->share = layout_run_of(&ranks->layout, (size_t)ranks->part->ranks[0])->share;
    const struct pin_placement *bound =
        ranks->cores->ask.pretend ? NULL : cores_placement(ranks->cores);
    prepare(ranks, bound);
    watch_usage(ranks);
    bool started = start_all(ranks, bound) == 0;
    pin_ask_started(&ranks->cores->ask, ranks->pids);
    if (started && ranks->part->brief->job.report_bindings)
        report_bindings(ranks);
    cores_watch(ranks->cores);
    watch_conduct(ranks, bound != NULL);
    linger_if_over(ranks);
}

void ranks_obey(struct ranks *ranks, const struct frame *frame)
{
    if (frame->type == FRAME_SIGNAL)
        ranks_signal(ranks, (int)frame->arg);
    else if (frame->type == FRAME_INPUT)
        streams_input(ranks->streams, frame->body, frame->length);
    else if (frame->type == FRAME_CREDIT)
        streams_credit(ranks->streams, frame->arg);
    else if (ranks->wireup)
        wireup_receive(ranks->wireup, frame);
}
