/* The tables below a host's cores. */
#pragma once

#include "pinctl/display/snapshot.h"
#include "pinctl/display/table.h"

struct section {
    const struct table_column *columns;
    /* Fills the rows, and returns how many. */
    size_t (*list)(struct table_row rows[], const struct snapshot *, struct pin_error *);
};

extern const struct section unpinned_section, gpu_section, details_section;

/* A job's command. An absolute path would fill the column before it came to the program's name. */
const char *short_command(json_object *job);

/* How many CPUs the status's unpinned processes keep busy, from this one on. */
double unpinned_cpus(json_object *status, size_t first);
