/* The trees of agents of all the job's worlds. A world is one MPI_COMM_WORLD: the first is the one
 * on the command line, and each MPI_Comm_spawn makes another. They are numbered from 0. */
#ifndef PINRUN_HEAD_FOREST_H
#define PINRUN_HEAD_FOREST_H

#include "launcher/reach/tree.h"

struct forest {
    struct tree **trees; /* borrowed, by world; NULL once it is over */
    size_t count;
};

/* As tree_send(). Nothing is sent to a world that is over. */
void forest_send(const struct forest *forest, size_t world, const struct frame *frame);

/* To every rank of every world. */
void forest_signal(const struct forest *forest, int signal);

/* Before the head stops itself: as tree_flush(). */
void forest_flush(const struct forest *forest);

#endif
