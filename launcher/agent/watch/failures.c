#include "launcher/agent/watch/failures.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"
#include "launcher/util/signals.h"
#include "libpin/sys/proc.h"

/* A script whose MPI program has died may be saving its results. It is left alone until it exits,
 * enters MPI again, or has been idle at so many looks in a row. */
enum { LOOK_MS = 1000, IDLE_LOOKS = 8 };

/* Takes over `what`. The caller frees the result. */
static char *describe(const struct failures *failures, size_t local_rank, char *what)
{
    const struct part *part = failures->part;
    char *text = xformat("rank %d on %s (%s) %s", part->ranks[local_rank], failures->up->name,
                         part->of_rank[local_rank]->segment->argv.items[0], what);
    free(what);
    return text;
}

static void report(struct failures *failures, enum failure kind, int status, const char *text)
{
    bool *has_told = kind == FAILURE_TOLERATED ? &failures->has_tolerated : &failures->failed;
    if (!failures->failed && !*has_told)
        uplink_fail(failures->up, kind, status, "%s", text);
    *has_told = true;
}

void failures_blame(struct failures *failures, size_t local_rank, enum failure kind, int status,
                    char *what)
{
    char *text = describe(failures, local_rank, what);
    report(failures, kind, status, text);
    free(text);
}

static const char *hint(const struct failures *failures, bool has_crashed)
{
    return has_crashed && !failures->part->jobspec->job.get_stack_traces ? HINT_STACK_TRACES : "";
}

/* Whether others may wait for it for ever, if it ends now. */
static bool is_awaited(const struct failures *failures, const struct mpi_state *rank)
{
    return (rank->inside || rank->vanished) && failures->has_peers &&
           !failures->part->jobspec->job.tolerates.no_finalize;
}

/* Only a rank that waits for this one ends the job. */
static void report_vanished(struct failures *failures, size_t local_rank)
{
    struct mpi_state *rank = &failures->ranks[local_rank];
    if (!rank->is_watched)
        return;
    rank->is_watched = false;
    char *text = describe(failures, local_rank,
                          xformat("ran an MPI program that crashed, or ended without calling "
                                  "MPI_Finalize, for which the others would wait for ever%s",
                                  hint(failures, true)));
    if (failures->is_connected)
        report(failures, FAILURE_ON_PURPOSE, EXIT_FAILURE, text);
    else
        uplink_send(failures->up, FRAME_VANISHED, rank->vanished,
                    must(PIN_OBJECT({"text", pin_json_text(text)})));
    free(text);
}

static void note_if_busy(void *is_busy, pid_t process, pid_t thread)
{
    (void)process;
    struct pin_proc info;
    *(bool *)is_busy |= pin_proc_read(thread, &info) == 0 && strchr("RD", info.state);
}

static void look_at_scripts(void *context)
{
    struct failures *failures = context;
    for (size_t i = 0; i < failures->part->nranks; i++) {
        struct mpi_state *rank = &failures->ranks[i];
        bool is_busy = false;
        if (!rank->is_watched || !failures->pids[i])
            continue;
        pin_proc_walk(failures->pids[i], note_if_busy, &is_busy);
        rank->went_on = true;
        rank->idle_looks = is_busy ? 0 : rank->idle_looks + 1;
        if (rank->idle_looks == IDLE_LOOKS)
            report_vanished(failures, i);
        else
            timer_start(failures->look, LOOK_MS);
    }
}

static void check_for_waiters(struct failures *failures)
{
    for (size_t i = 0; failures->broken && i < failures->part->nranks; i++) {
        const struct mpi_state *rank = &failures->ranks[i];
        if (rank->inside && rank->joined == failures->broken)
            report(failures, FAILURE_ON_PURPOSE, EXIT_FAILURE, failures->why_broken);
    }
}

void failures_on_peer_gone(struct failures *failures, const struct frame *frame)
{
    failures->broken = frame->arg;
    free(failures->why_broken);
    failures->why_broken = xstrdup(pin_get_text(frame->json, "text", NULL));
    check_for_waiters(failures);
}

void failures_init(struct failures *failures, struct event_base *base, const struct part *part,
                   const pid_t pids[], size_t size, const struct uplink *up)
{
    *failures = (struct failures){.up = up,
                                  .part = part,
                                  .has_peers = size > 1,
                                  .ranks = xcalloc(part->nranks, sizeof *failures->ranks),
                                  .least_left = SIZE_MAX,
                                  .pids = pids,
                                  .look = timer_new(base, look_at_scripts, failures)};
}

void failures_on_event(struct failures *failures, const struct mpi_event *event)
{
    struct mpi_state *rank = &failures->ranks[event->local_rank];
    switch (event->kind) {
    case MPI_EVENT_JOINED:
        report_vanished(failures, event->local_rank);
        rank->went_on |= rank->vanished > 0;
        rank->inside = true;
        if (++rank->joined > failures->most_joined)
            uplink_send(failures->up, FRAME_JOINED, failures->most_joined = rank->joined, NULL);
        check_for_waiters(failures);
        break;
    case MPI_EVENT_FINALIZED:
        rank->inside = false;
        break;
    case MPI_EVENT_VANISHED:
        rank->vanished = rank->joined;
        rank->inside = false;
        rank->is_watched = is_awaited(failures, rank);
        rank->idle_looks = 0;
        if (!event_pending(failures->look, EV_TIMEOUT, NULL))
            timer_start(failures->look, LOOK_MS);
        break;
    case MPI_EVENT_CONNECTED:
        failures->has_peers = failures->is_connected = true;
        break;
    case MPI_EVENT_ABORTED:
        /* An exit status has eight bits, and a code of 256 must not read as success. */
        failures_blame(failures, event->local_rank, FAILURE_ON_PURPOSE,
                       event->code && !(event->code & 0xff) ? EXIT_FAILURE : event->code & 0xff,
                       xformat("called MPI_Abort with code %d", event->code));
        break;
    case MPI_EVENT_UNSUPPORTED:
        failures_blame(
            failures, event->local_rank, FAILURE_ON_PURPOSE, EXIT_LAUNCHER,
            xformat("needs %s, which pinrun does not support; run the library's own launcher "
                    "under 'pinctl run'",
                    event->text));
        break;
    }
}

void failures_on_exit(struct failures *failures, size_t local_rank, int status)
{
    const struct mpi_state *rank = &failures->ranks[local_rank];
    const struct tolerance *tolerates = &failures->part->jobspec->job.tolerates;
    bool awaited = is_awaited(failures, rank);
    /* After MPI_Finalize nobody waits for the rank, and the others may have results to write. */
    bool has_finalized = rank->joined > 0 && !rank->inside && !rank->vanished;
    if (WIFSIGNALED(status)) {
        int signal = WTERMSIG(status);
        failures_blame(failures, local_rank,
                       tolerates->signal && !awaited ? FAILURE_TOLERATED : FAILURE_OF_RANK,
                       EXIT_SIGNAL + signal,
                       xformat("was killed by signal %d (%s)%s%s", signal, strsignal(signal),
                               WCOREDUMP(status) ? " and dumped core" : "",
                               hint(failures, signal_is_crash(signal))));
    } else if (WEXITSTATUS(status) != 0 && tolerates->status && !tolerates->signal &&
               !awaited) { /* Open MPI then calls it a normal end */
        uplink_warn(failures->up, "status", "rank %d exited with status %d, which is to be ignored",
                    failures->part->ranks[local_rank], WEXITSTATUS(status));
    } else if (WEXITSTATUS(status) != 0) {
        bool is_tolerated = has_finalized || (tolerates->status && !awaited);
        bool has_crashed = signal_is_crash(WEXITSTATUS(status) - EXIT_SIGNAL); /* in a script */
        failures_blame(
            failures, local_rank, is_tolerated ? FAILURE_TOLERATED : FAILURE_OF_RANK,
            WEXITSTATUS(status),
            xformat("exited with status %d%s", WEXITSTATUS(status), hint(failures, has_crashed)));
    } else if (awaited && rank->went_on) {
        report_vanished(failures, local_rank);
        failures_blame(failures, local_rank, FAILURE_TOLERATED, EXIT_FAILURE,
                       xstrdup("ran an MPI program that ended without calling MPI_Finalize"));
    } else if (awaited) {
        failures_blame(
            failures, local_rank, FAILURE_OF_RANK, EXIT_FAILURE,
            xstrdup("exited without calling MPI_Finalize, for which the others would wait for "
                    "ever; call it, or MPI_Abort, on every path out"));
    }
    if (!failures->failed && rank->joined < failures->least_left)
        uplink_send(failures->up, FRAME_LEFT, failures->least_left = rank->joined,
                    must(PIN_OBJECT({"rank", pin_json_int(failures->part->ranks[local_rank])})));
}
