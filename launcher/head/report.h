/* --report: what each rank used, as a table or as JSON. */
#pragma once

#include <stdio.h>

#include "launcher/job/usage.h"

struct report {
    struct usage *ranks;
    size_t nranks;
    int status; /* the job's, once it has ended */
};

/* So that a wrong path shows before the job runs. An earlier report stays until there is a new. */
int report_check_file(const char *path, struct pin_error *err);

/* Takes the body of a FRAME_USED. */
void report_add(struct report *report, size_t world, json_object *usage);

void report_print(struct report *report, FILE *out);
int report_save(struct report *report, const char *path, struct pin_error *err);

void report_clear(struct report *report);
