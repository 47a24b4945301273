/* A batch job's GPUs on a host are divided among numbered tasks. Launches that run there at once
 * take different numbers. A number is held as the name of an abstract socket, which the kernel
 * frees with its holder. */
#pragma once

#include <stddef.h>

/* Those of one launch on this host, by local rank. Starts zeroed. */
struct task_numbers {
    struct task_number {
        size_t number;
        int socket; /* or -1, if no name could be had */
    } * items;
    size_t count;
};

/* Returns the rank's number, below `ntasks`: the one that the fewest ranks of the same `pool` have.
 * A launch has none twice before it has them all, and if it is alone, it has them in order. */
size_t task_numbers_take(struct task_numbers *taken, const char *pool, size_t ntasks,
                         size_t local_rank);

void task_numbers_release(struct task_numbers *taken);
