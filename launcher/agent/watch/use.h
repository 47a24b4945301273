/* How many threads a rank keeps busy, damped so that pind can size its domain by it. */
#pragma once

#include "launcher/agent/watch/sample.h"

/* A count that rises after two samples, and falls only after this long. */
enum { USE_IDLE_MS = 3000 };

struct use {
    size_t threads;
    size_t last;        /* sample */
    size_t most_lately; /* since `confirmed` */
    int64_t confirmed;  /* when a sample last reached `threads` */
    unsigned starved;   /* samples in a row in which others took its CPUs */
    unsigned narrow;    /* the same, in which a thread had only some of its CPUs */
    bool is_told_to_bind;
};

/* The threads of a sample that would each use a CPU. It is above `ncpus` only if they queue. */
size_t use_count(const struct clock_sample *sample, size_t ncpus);

/* Whether the threads got much less CPU time than `ncpus` would have given them. */
bool use_is_starved(const struct clock_sample *sample, size_t ncpus);

/* Takes a count, and returns whether use->threads has changed. */
bool use_update(struct use *use, size_t count, int64_t now);

static inline bool use_binds_itself(const struct use *use)
{
    return use->is_told_to_bind || use->narrow >= 2; /* hwloc, in MPI_Init, binds for a moment */
}
