/* The forms in which ended jobs are printed. */
#pragma once

#include "libpin/history/record.h"

struct jobs {
    const struct pin_record *items;
    size_t count;
};

void form_json(struct jobs jobs);

/* A line for each, with every column and nothing cut. */
void form_lines(struct jobs jobs);

/* The main columns, fitted to the terminal. */
int form_table(struct jobs jobs, struct pin_error *err);

/* A paragraph for each. */
void form_details(struct jobs jobs);
