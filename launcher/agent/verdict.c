#include "launcher/agent/verdict.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "launcher/exit.h"

void verdict_init(struct verdict *verdict, const struct part *part, size_t size,
                  const struct uplink *up)
{
    *verdict = (struct verdict){.up = up,
                                .part = part,
                                .has_peers = size > 1,
                                .attendance = xcalloc(part->nranks, sizeof *verdict->attendance),
                                .least_left = SIZE_MAX};
}

void verdict_blame(struct verdict *verdict, size_t local_rank, enum failure kind, int status,
                   char *what)
{
    if (!verdict->failed)
        uplink_fail(verdict->up, kind, status, "rank %d on %s (%s) %s",
                    verdict->part->ranks[local_rank], verdict->up->name,
                    verdict->part->of_rank[local_rank]->segment->argv.items[0], what);
    verdict->failed = true;
    free(what);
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
    case MPI_EVENT_VANISHED: /* the rank's own end is judged when it is reaped */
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

void verdict_on_stop(const struct verdict *verdict, size_t local_rank, int signal)
{
    if (signal == SIGTTIN || signal == SIGTTOU)
        uplink_warn(verdict->up, "terminal",
                    "rank %d is stopped, as it wants the terminal itself, perhaps for a password; "
                    "ranks have only stdin, so end the job and give it its input there",
                    verdict->part->ranks[local_rank]);
}

void verdict_on_exit(struct verdict *verdict, size_t local_rank, int status)
{
    const struct attendance *rank = &verdict->attendance[local_rank];
    if (WIFSIGNALED(status)) {
        int signal = WTERMSIG(status);
        verdict_blame(verdict, local_rank, FAILURE_OF_RANK, EXIT_SIGNAL + signal,
                      xformat("was killed by signal %d (%s)%s", signal, strsignal(signal),
                              WCOREDUMP(status) ? " and dumped core" : ""));
    } else if (WEXITSTATUS(status) != 0) {
        verdict_blame(verdict, local_rank, FAILURE_OF_RANK, WEXITSTATUS(status),
                      xformat("exited with status %d", WEXITSTATUS(status)));
    } else if (rank->inside && verdict->has_peers) {
        verdict_blame(
            verdict, local_rank, FAILURE_OF_RANK, EXIT_FAILURE,
            xstrdup("exited without calling MPI_Finalize, for which the others would wait for "
                    "ever; call it, or MPI_Abort, on every path out"));
    } else if (rank->joined < verdict->least_left) {
        uplink_send(verdict->up, FRAME_LEFT, verdict->least_left = rank->joined,
                    must(PIN_OBJECT({"rank", pin_json_int(verdict->part->ranks[local_rank])})));
    }
}
