/* From an address to functions, files and lines. */
#pragma once

#include "launcher/unwind/objects.h"

struct source_line {
    char *function;   /* NULL if it has no name */
    const char *file; /* NULL if there is no debugging information */
    int line;
};

struct source {
    uint64_t address;          /* from the start of its object */
    uint64_t offset;           /* from the start of its function */
    struct source_line *lines; /* the function, and then each that is inlined in the one before */
    size_t count;              /* 1 or more */
};

/* Only OBJECT_OWN has files and lines. The result lasts until the unwinder exits. */
const struct source *source_at(const struct mapping *mapping, uint64_t address);
