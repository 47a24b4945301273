/* Deciding from what ranks do in MPI, and from how they exit, whether the job has failed. */
#pragma once

#include "launcher/agent/setup/part.h"
#include "launcher/mpi/events.h"

struct mpi_state {
    size_t joined; /* times: a script may run one MPI program after another */
    bool inside;
    size_t vanished; /* the last of those to end without MPI_Finalize, or 0 */
    bool is_watched; /* the head is yet to be told of that */
    bool went_on;    /* the rank has outlived that program */
    unsigned idle_looks;
};

struct failures {
    const struct uplink *up;
    const struct part *part;
    bool is_connected;              /* to ranks of another world */
    bool has_peers;                 /* a rank is not alone in the job */
    struct mpi_state *ranks;        /* by local rank */
    size_t most_joined, least_left; /* as last told to the head, which compares all hosts */
    bool failed, has_tolerated;     /* only the first failure of each kind is told */
    const pid_t *pids;              /* by local rank; 0 unless it is running */
    struct event *look;
    size_t broken;    /* the time of entering MPI for which a peer is gone, or 0 */
    char *why_broken; /* the message for that */
};

void failures_init(struct failures *failures, struct event_base *base, const struct part *part,
                   const pid_t pids[], size_t size, const struct uplink *up);

/* Fails the job, unless a rank here has done so before. Takes over `what`. */
void failures_blame(struct failures *failures, size_t local_rank, enum failure kind, int status,
                    char *what);

void failures_on_event(struct failures *failures, const struct mpi_event *event);

/* Takes a FRAME_PEER_GONE. */
void failures_on_peer_gone(struct failures *failures, const struct frame *frame);

/* `status` is waitpid()'s. */
void failures_on_exit(struct failures *failures, size_t local_rank, int status);
