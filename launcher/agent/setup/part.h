/* This host's part of the job, from the head's FRAME_PART. */
#pragma once

#include "launcher/agent/setup/config_files.h"
#include "launcher/job/jobspec.h"
#include "launcher/wire/uplink.h"

/* A segment as it is to be run here. */
struct program {
    const struct segment *segment; /* NULL if it has no rank here */
    char *file;
    struct strings env; /* what its ranks have in common */
    struct config_files config;
};

struct part {
    const struct jobspec *jobspec;
    struct pin_request request;
    size_t nranks;
    int *ranks;                     /* the job's number for each local rank */
    const struct program **of_rank; /* by local rank */
    struct program *programs;       /* by segment */
    struct strings tuning;          /* the start-up variables that were set for any of them */
    unsigned absent_hardware;       /* inventory.h's kinds; none unless a program here loads MPI */
    bool is_tuned;
    bool provides_topology;
    bool assigns_cards;
    int failure_status; /* not 0 if a program cannot run here, with the reason in `failure` */
    struct pin_error failure;
};

/* Finds the programs, and makes their environments. Tells the head and returns -1 if a setting
 * cannot be had here. `remote` is whether this is another host than the head's. */
int part_init(struct part *part, const struct jobspec *jobspec, json_object *json, bool remote,
              const struct uplink *up);

void part_clear(struct part *part);

/* Tells the head if not. */
bool part_can_run(const struct part *part, const struct uplink *up);

/* Sets program->file, which part_init() leaves NULL where it depends on a sweep's value. Tells the
 * head and returns -1 if the program cannot run. */
int part_find_program(struct program *program, const struct uplink *up);
