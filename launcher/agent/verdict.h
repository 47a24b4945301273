/* Judging what ranks do in MPI, and how they end. */
#ifndef PINRUN_AGENT_VERDICT_H
#define PINRUN_AGENT_VERDICT_H

#include "launcher/agent/mpi_events.h"
#include "launcher/agent/part.h"

struct attendance {
    size_t joined; /* times: a script may run one MPI program after another */
    bool inside;
    bool vanished; /* one of those programs has ended without MPI_Finalize */
};

struct verdict {
    const struct uplink *up;
    const struct part *part;
    bool has_peers;                 /* a rank is not alone in the job */
    struct attendance *attendance;  /* by local rank */
    size_t most_joined, least_left; /* as last told to the head, which compares all hosts */
    bool failed, has_tolerated;     /* only the first failure of each kind is news */
    struct event *vanished;
};

void verdict_init(struct verdict *verdict, struct event_base *base, const struct part *part,
                  size_t size, const struct uplink *up);

/* Fails the job, unless a rank here has done so before. Takes over `what`. */
void verdict_blame(struct verdict *verdict, size_t local_rank, enum failure kind, int status,
                   char *what);

void verdict_on_event(struct verdict *verdict, const struct mpi_event *event);

/* `status` is waitpid()'s. */
void verdict_on_exit(struct verdict *verdict, size_t local_rank, int status);

#endif
