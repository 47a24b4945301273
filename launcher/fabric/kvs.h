/* The PMI-1 key-value store, through which the probes exchange records. A probe can do nothing
 * without it, so any failure here ends the process. */
#pragma once

#include <stdio.h>

struct kvs {
    size_t rank;
    size_t size;
    FILE *replies;
    char *name;
};

void kvs_open(struct kvs *kvs);
void kvs_close(struct kvs *kvs);

/* A key takes one record from each rank, which all can read after the next barrier. */
void kvs_put(const struct kvs *kvs, const char *key, const void *record, size_t size);
void kvs_get(const struct kvs *kvs, const char *key, size_t rank, void *record, size_t size);
void kvs_barrier(const struct kvs *kvs);
