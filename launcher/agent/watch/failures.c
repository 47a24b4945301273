#include "launcher/agent/watch/failures.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "launcher/util/exit.h"

/* How long a rank has to exit after its MPI program has gone, and so to tell how that ended. */
enum { VANISHED_MS = 1000 };

void failures_blame(struct failures *failures, size_t local_rank, enum failure kind, int status,
                    char *what)
{
    bool *has_told = kind == FAILURE_TOLERATED ? &failures->has_tolerated : &failures->failed;
    if (!failures->failed && !*has_told)
        uplink_fail(failures->up, kind, status, "rank %d on %s (%s) %s",
                    failures->part->ranks[local_rank], failures->up->name,
                    failures->part->of_rank[local_rank]->segment->argv.items[0], what);
    *has_told = true;
    free(what);
}

/* Whether others would wait for it for ever, if it ended now. */
static bool is_awaited(const struct failures *failures, const struct attendance *rank)
{
    return (rank->inside || rank->vanished) && failures->has_peers &&
           !failures->part->jobspec->job.tolerates.no_finalize;
}

static void on_vanished(void *context)
{
    struct failures *failures = context;
    for (size_t i = 0; i < failures->part->nranks; i++) {
        const struct attendance *rank = &failures->attendance[i];
        if (rank->vanished && is_awaited(failures, rank))
            failures_blame(failures, i, FAILURE_ON_PURPOSE, EXIT_FAILURE,
                           xstrdup("ran an MPI program that crashed, or ended without calling "
                                   "MPI_Finalize, for which the others would wait for ever"));
    }
}

void failures_init(struct failures *failures, struct event_base *base, const struct part *part,
                   size_t size, const struct uplink *up)
{
    *failures = (struct failures){.up = up,
                                  .part = part,
                                  .has_peers = size > 1,
                                  .attendance = xcalloc(part->nranks, sizeof *failures->attendance),
                                  .least_left = SIZE_MAX,
                                  .vanished = timer_new(base, on_vanished, failures)};
}

void failures_on_event(struct failures *failures, const struct mpi_event *event)
{
    struct attendance *rank = &failures->attendance[event->local_rank];
    switch (event->kind) {
    case MPI_EVENT_JOINED:
        rank->inside = true;
        if (++rank->joined > failures->most_joined)
            uplink_send(failures->up, FRAME_JOINED, failures->most_joined = rank->joined, NULL);
        break;
    case MPI_EVENT_FINALIZED:
        rank->inside = false;
        break;
    case MPI_EVENT_VANISHED:
        rank->vanished = true;
        if (!event_pending(failures->vanished, EV_TIMEOUT, NULL))
            timer_start(failures->vanished, VANISHED_MS);
        break;
    case MPI_EVENT_CONNECTED:
        failures->has_peers = true;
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

/* After MPI_Finalize nobody waits for the rank, and the others may have results to write. */
static enum failure weigh_failure(const struct failures *failures, const struct attendance *rank,
                                  bool is_tolerated)
{
    bool has_finalized = rank->joined > 0 && !rank->inside && !rank->vanished;
    return has_finalized || (is_tolerated && !is_awaited(failures, rank)) ? FAILURE_TOLERATED
                                                                          : FAILURE_OF_RANK;
}

void failures_on_exit(struct failures *failures, size_t local_rank, int status)
{
    const struct attendance *rank = &failures->attendance[local_rank];
    const struct tolerance *tolerates = &failures->part->jobspec->job.tolerates;
    if (WIFSIGNALED(status)) {
        int signal = WTERMSIG(status);
        failures_blame(failures, local_rank, weigh_failure(failures, rank, tolerates->signal),
                       EXIT_SIGNAL + signal,
                       xformat("was killed by signal %d (%s)%s", signal, strsignal(signal),
                               WCOREDUMP(status) ? " and dumped core" : ""));
    } else if (WEXITSTATUS(status) != 0 && tolerates->status && !tolerates->signal &&
               !is_awaited(failures, rank)) { /* Open MPI then calls it a normal end */
        uplink_warn(failures->up, "status", "rank %d exited with status %d, which is to be ignored",
                    failures->part->ranks[local_rank], WEXITSTATUS(status));
    } else if (WEXITSTATUS(status) != 0) {
        failures_blame(failures, local_rank, weigh_failure(failures, rank, tolerates->status),
                       WEXITSTATUS(status), xformat("exited with status %d", WEXITSTATUS(status)));
    } else if (is_awaited(failures, rank)) {
        failures_blame(
            failures, local_rank, FAILURE_OF_RANK, EXIT_FAILURE,
            xstrdup("exited without calling MPI_Finalize, for which the others would wait for "
                    "ever; call it, or MPI_Abort, on every path out"));
    }
    if (!failures->failed && rank->joined < failures->least_left)
        uplink_send(failures->up, FRAME_LEFT, failures->least_left = rank->joined,
                    must(PIN_OBJECT({"rank", pin_json_int(failures->part->ranks[local_rank])})));
}
