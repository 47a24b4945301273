#include "launcher/agent/verdict.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "launcher/exit.h"

/* How long a rank has to exit after its MPI program has gone, and so to tell how that ended. */
enum { VANISHED_MS = 1000 };

void verdict_blame(struct verdict *verdict, size_t local_rank, enum failure kind, int status,
                   char *what)
{
    bool *has_told = kind == FAILURE_TOLERATED ? &verdict->has_tolerated : &verdict->failed;
    if (!verdict->failed && !*has_told)
        uplink_fail(verdict->up, kind, status, "rank %d on %s (%s) %s",
                    verdict->part->ranks[local_rank], verdict->up->name,
                    verdict->part->of_rank[local_rank]->segment->argv.items[0], what);
    *has_told = true;
    free(what);
}

/* Whether others would wait for it for ever, if it ended now. */
static bool is_awaited(const struct verdict *verdict, const struct attendance *rank)
{
    return (rank->inside || rank->vanished) && verdict->has_peers &&
           !verdict->part->brief->job.tolerates.no_finalize;
}

static EVENT_HANDLER(on_vanished, struct verdict, verdict)
{
    for (size_t i = 0; i < verdict->part->nranks; i++) {
        const struct attendance *rank = &verdict->attendance[i];
        if (rank->vanished && is_awaited(verdict, rank))
            verdict_blame(verdict, i, FAILURE_ON_PURPOSE, EXIT_FAILURE,
                          xstrdup("ran an MPI program that crashed, or ended without calling "
                                  "MPI_Finalize, for which the others would wait for ever"));
    }
}

void verdict_init(struct verdict *verdict, struct event_base *base, const struct part *part,
                  size_t size, const struct uplink *up)
{
    *verdict = (struct verdict){.up = up,
                                .part = part,
                                .has_peers = size > 1,
                                .attendance = xcalloc(part->nranks, sizeof *verdict->attendance),
                                .least_left = SIZE_MAX,
                                .vanished = timer_new(base, on_vanished, verdict)};
}

void verdict_on_event(struct verdict *verdict, const struct mpi_event *event)
{
    struct attendance *rank = &verdict->attendance[event->local_rank];
    switch (event->kind) {
    case MPI_EVENT_JOINED:
        rank->inside = true;
        if (++rank->joined > verdict->most_joined)
            uplink_send(verdict->up, FRAME_JOINED, verdict->most_joined = rank->joined, NULL);
        break;
    case MPI_EVENT_FINALIZED:
        rank->inside = false;
        break;
    case MPI_EVENT_VANISHED:
        rank->vanished = true;
        if (!event_pending(verdict->vanished, EV_TIMEOUT, NULL))
            timer_start(verdict->vanished, VANISHED_MS);
        break;
    case MPI_EVENT_CONNECTED:
        verdict->has_peers = true;
        break;
    case MPI_EVENT_ABORTED:
        /* An exit status has eight bits, and a code of 256 must not read as success. */
        verdict_blame(verdict, event->local_rank, FAILURE_ON_PURPOSE,
                      event->code && !(event->code & 0xff) ? EXIT_FAILURE : event->code & 0xff,
                      xformat("called MPI_Abort with code %d", event->code));
        break;
    case MPI_EVENT_UNSUPPORTED:
        verdict_blame(
            verdict, event->local_rank, FAILURE_ON_PURPOSE, EXIT_LAUNCHER,
            xformat("needs %s, which pinrun does not support; run the library's own launcher "
                    "under 'pinctl run'",
                    event->text));
        break;
    }
}

/* After MPI_Finalize nobody waits for the rank, and the others may have results to write. */
static enum failure weigh_failure(const struct verdict *verdict, const struct attendance *rank,
                                  bool is_tolerated)
{
    bool has_finalized = rank->joined > 0 && !rank->inside && !rank->vanished;
    return has_finalized || (is_tolerated && !is_awaited(verdict, rank)) ? FAILURE_TOLERATED
                                                                         : FAILURE_OF_RANK;
}

void verdict_on_exit(struct verdict *verdict, size_t local_rank, int status)
{
    const struct attendance *rank = &verdict->attendance[local_rank];
    const struct tolerance *tolerates = &verdict->part->brief->job.tolerates;
    if (WIFSIGNALED(status)) {
        int signal = WTERMSIG(status);
        verdict_blame(verdict, local_rank, weigh_failure(verdict, rank, tolerates->signal),
                      EXIT_SIGNAL + signal,
                      xformat("was killed by signal %d (%s)%s", signal, strsignal(signal),
                              WCOREDUMP(status) ? " and dumped core" : ""));
    } else if (WEXITSTATUS(status) != 0 && tolerates->status && !tolerates->signal &&
               !is_awaited(verdict, rank)) { /* Open MPI then calls it a normal end */
        uplink_warn(verdict->up, "status", "rank %d exited with status %d, which is to be ignored",
                    verdict->part->ranks[local_rank], WEXITSTATUS(status));
    } else if (WEXITSTATUS(status) != 0) {
        verdict_blame(verdict, local_rank, weigh_failure(verdict, rank, tolerates->status),
                      WEXITSTATUS(status), xformat("exited with status %d", WEXITSTATUS(status)));
    } else if (is_awaited(verdict, rank)) {
        verdict_blame(
            verdict, local_rank, FAILURE_OF_RANK, EXIT_FAILURE,
            xstrdup("exited without calling MPI_Finalize, for which the others would wait for "
                    "ever; call it, or MPI_Abort, on every path out"));
    }
    if (!verdict->failed && rank->joined < verdict->least_left)
        uplink_send(verdict->up, FRAME_LEFT, verdict->least_left = rank->joined,
                    must(PIN_OBJECT({"rank", pin_json_int(verdict->part->ranks[local_rank])})));
}
