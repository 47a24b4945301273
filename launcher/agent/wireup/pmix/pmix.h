/* The PMIx server, which Open MPI speaks to. There is one in a process, as the library demands,
 * and it lasts until the process exits. */
#pragma once

#include "launcher/agent/setup/part.h"
#include "launcher/job/layout.h"
#include "launcher/mpi/events.h"
#include "libpin/place/placement.h"

#define PMIX_SERVER_NAME "pinrun"

/* Of the job's secret and a world's number, which Open MPI 5 reads after the "@". */
#define PMIX_NAMESPACE_FORMAT "%s@%zu"

/* The least arg of this server's FRAME_REQUESTs. Those below it are local ranks, who ask over PMI.
 */
enum { PMIX_FIRST_TICKET = PIN_MAX_HOST_RANKS };

struct pmix_config {
    struct event_base *base;
    const struct uplink *up;
    const struct part *part;
    const struct layout *layout;
    size_t node_id;                        /* this host's */
    const struct pin_placement *placement; /* NULL unless the ranks are really bound */
    const char *folder;
    struct mpi_listener listener;
};

/* Loads the library and registers the job. Returns its loopback port. What the configuration
 * points to must stay valid. */
int pmix_start(const struct pmix_config *config, struct pin_error *err);

/* After the start, for each connection to that port. The first takes the bytes that it has sent so
 * far, and returns its local rank if they tell it, or else -1. */
int pmix_client_identify(char *bytes, size_t length);
void pmix_client_closed(size_t local_rank);

/* Passes on to the listener whatever the library's thread has received so far. */
void pmix_catch_up(void);

/* Takes a frame whose tag has been cut from its body; a FRAME_ANSWER's tag is its arg in decimal. A
 * FRAME_FETCH may come before the start. */
void pmix_receive(const char *tag, const struct frame *frame);
