/* A world's segments as MPI_INFO_ENV describes them, where they are called apps. */
#pragma once

#include "launcher/job/layout.h"

struct apps {
    size_t count;
    size_t *sizes, *first_ranks; /* by segment */
};

struct apps apps_count(const struct layout *layout, size_t nsegments);
void apps_clear(struct apps *apps);

/* These join with spaces, and stop at a few kilobytes, which is more than MPI shows of a value. The
 * caller frees the result. */
char *apps_list(const struct apps *apps, const size_t numbers[]);
char *apps_command_line(const struct segment *segment, size_t first_word);

/* Open MPI 4 fills MPI_INFO_ENV from these variables, where 5 asks the server. */
void apps_export(const struct layout *layout, size_t nsegments, struct strings *env);
void apps_export_command(const struct segment *segment, struct strings *env);
