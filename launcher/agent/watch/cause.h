/* Telling why the first rank to fail on this host did so, where that is the host's fault: too small
 * a /dev/shm, a ban on reading other processes' memory, a container that cannot reach Pin, or an
 * error of the verbs network. */
#pragma once

#include "launcher/agent/io/streams.h"
#include "launcher/agent/setup/part.h"
#include "launcher/job/layout.h"
#include "libpin/sys/sharing.h"

struct cause {
    const struct uplink *up;
    const struct part *part;
    const struct layout *layout;
    const pid_t *pids; /* by local rank; 0 unless it is running */

    int *shm;             /* by local rank: its /dev/shm if that is not the agent's, or else 0 */
    ino_t user_namespace; /* the last that was seen of a rank, unless that is the agent's */
    bool has_several_namespaces, has_own_pids, has_seccomp;
    bool has_failure;
    size_t failed_rank; /* local */
    int status;
    struct pin_shm shm_at_failure;
};

/* Set the fields above the gap, and zero the rest. Call this when a rank enters MPI. */
void cause_on_joined(struct cause *cause, size_t local_rank);

/* For a rank that has failed by itself; only the first counts. `status` is waitpid()'s, or 0 after
 * MPI_Abort. */
void cause_on_failure(struct cause *cause, size_t local_rank, int status);

/* For the FRAME_DONE of a job that has failed or been ended: {text, completion, addresses}, each if
 * it is known. The completion has {status, vendor_error, has_direction, sending, peer}. The output
 * is read only now, since a container's comes late. */
json_object *cause_report(const struct cause *cause, const struct streams *streams);
