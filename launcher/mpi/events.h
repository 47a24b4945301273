/* What a wire-up protocol learns about a rank, whichever protocol it is. */
#pragma once

#include <stddef.h>

enum mpi_event_kind {
    MPI_EVENT_JOINED, /* it is in MPI_Init, and from now on others may wait for it */
    MPI_EVENT_FINALIZED,
    MPI_EVENT_VANISHED,    /* the process that joined has ended, and has not finalized */
    MPI_EVENT_CONNECTED,   /* from now on, ranks of another world may wait for it */
    MPI_EVENT_ABORTED,     /* with `code`, and perhaps `text` */
    MPI_EVENT_UNSUPPORTED, /* it asked for `text`, and cannot go on */
};

struct mpi_event {
    enum mpi_event_kind kind;
    size_t local_rank;
    int code;
    const char *text;
};

struct mpi_listener {
    void (*notice)(void *context, const struct mpi_event *event);
    void *context;
};
