/* One rank's CPU time, waiting and memory, with those of the processes that it started. */
#pragma once

#include "libpin/sys/json.h"

/* Times are milliseconds. */
enum figure {
    USED_NCPUS,
    USED_THREADS, /* the most that were busy at once */
    USED_ELAPSED,
    USED_USER,
    USED_SYSTEM,
    USED_WAITING,    /* runnable, but without a CPU */
    USED_INTERRUPTS, /* on the one of its CPUs that had most */
    USED_SWITCHES,   /* involuntary */
    USED_FAULTS,     /* major */
    USED_MEMORY,     /* bytes, at the peak */
    USED_MOVES,      /* changes of its CPUs */
    USED_FIGURES
};

struct usage {
    size_t world;
    int rank;
    char *host, *cpus;
    int64_t figures[USED_FIGURES];
    /* Who ran while it waited, the most first: [{command, user, pids, more_pids, ms}], or NULL. */
    json_object *taken_by;
};

/* As --report=FILE has it, and the link too. */
json_object *usage_to_json(const struct usage *usage);
struct usage usage_from_json(json_object *json);
void usage_clear(struct usage *usage);
