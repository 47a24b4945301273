#include "launcher/agent/watch/failures.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "launcher/util/exit.h"

/* How long a rank has to exit after its MPI program has gone, and so to tell how that ended. */
enum { VANISHED_MS = 1000 };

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

/* Whether others may wait for it for ever, if it ends now. */
static bool is_awaited(const struct failures *failures, const struct attendance *rank)
{
    return (rank->inside || rank->vanished) && failures->has_peers &&
           !failures->part->jobspec->job.tolerates.no_finalize;
}

/* The rank's script goes on, perhaps to save results. Only a rank that waits for it ends the job.
 */
static void on_vanished(void *context)
{
    struct failures *failures = context;
    for (size_t i = 0; i < failures->part->nranks; i++) {
        struct attendance *rank = &failures->attendance[i];
        if (!rank->vanished || rank->is_reported || !is_awaited(failures, rank))
            continue;
        rank->is_reported = true;
        char *text = describe(failures, i,
                              xstrdup("ran an MPI program that crashed, or ended without calling "
                                      "MPI_Finalize, for which the others would wait for ever"));
        if (failures->is_connected)
            report(failures, FAILURE_ON_PURPOSE, EXIT_FAILURE, text);
        else
            uplink_send(failures->up, FRAME_VANISHED, rank->vanished,
                        must(PIN_OBJECT({"text", pin_json_text(text)})));
        free(text);
    }
}

static void check_for_waiters(struct failures *failures)
{
    for (size_t i = 0; failures->broken && i < failures->part->nranks; i++) {
        const struct attendance *rank = &failures->attendance[i];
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
        check_for_waiters(failures);
        break;
    case MPI_EVENT_FINALIZED:
        rank->inside = false;
        break;
    case MPI_EVENT_VANISHED:
        rank->vanished = rank->joined;
        rank->inside = rank->is_reported = false;
        if (!event_pending(failures->vanished, EV_TIMEOUT, NULL))
            timer_start(failures->vanished, VANISHED_MS);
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
    const struct attendance *rank = &failures->attendance[local_rank];
    const struct tolerance *tolerates = &failures->part->jobspec->job.tolerates;
    bool awaited = is_awaited(failures, rank);
    /* After MPI_Finalize nobody waits for the rank, and the others may have results to write. */
    bool has_finalized = rank->joined > 0 && !rank->inside && !rank->vanished;
    if (WIFSIGNALED(status)) {
        int signal = WTERMSIG(status);
        failures_blame(failures, local_rank,
                       tolerates->signal && !awaited ? FAILURE_TOLERATED : FAILURE_OF_RANK,
                       EXIT_SIGNAL + signal,
                       xformat("was killed by signal %d (%s)%s", signal, strsignal(signal),
                               WCOREDUMP(status) ? " and dumped core" : ""));
    } else if (WEXITSTATUS(status) != 0 && tolerates->status && !tolerates->signal &&
               !awaited) { /* Open MPI then calls it a normal end */
        uplink_warn(failures->up, "status", "rank %d exited with status %d, which is to be ignored",
                    failures->part->ranks[local_rank], WEXITSTATUS(status));
    } else if (WEXITSTATUS(status) != 0) {
        bool is_tolerated = has_finalized || (tolerates->status && !awaited);
        failures_blame(failures, local_rank, is_tolerated ? FAILURE_TOLERATED : FAILURE_OF_RANK,
                       WEXITSTATUS(status), xformat("exited with status %d", WEXITSTATUS(status)));
    } else if (awaited && rank->is_reported) {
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
