/* Claims on disk: for each, a record KEY.json and a FIFO KEY.fifo, its lifeline. The job's
 * processes hold the FIFO's write end, so end of file means that the last of them is gone. A
 * reservation is a record KEY.kept alone. */
#pragma once

#include "daemon/ledger/claim.h"

#define STORE_FOLDER "claims"

/* Opens the folder of claims within the daemon's, and returns its descriptor. */
int store_open(int dir, struct pin_error *err);

/* Makes the lifeline, and returns its read end. If the folder takes no FIFO, it is a pipe. */
int store_create_lifeline(int store, const char *key, struct pin_error *err);

/* Returns a write end, for the job. */
int store_extend_lifeline(int read_end, struct pin_error *err);

bool store_lifeline_is_held(int read_end);

/* Replaces the record in one step. No fsync: a claim does not outlive the machine's uptime.
 * A job goes on without a record that the folder does not take, since its locks would keep its
 * cores from the next daemon. A reservation has no such locks, and fails. */
int store_save(int store, const struct claim *claim, struct pin_error *err);

void store_forget(int store, const struct claim *claim);

struct stored {
    struct claim *claim;
    int lifeline; /* the read end; -1 for a reservation */
    char parent[PIN_KEY_SIZE];
};

/* Gives the claims that are still alive in the order of their tickets, and forgets the others.
 * The caller owns the array and all that is in it, whatever the result. */
int store_load(int store, struct stored **claims, size_t *count, bool *any_has_ended,
               struct pin_error *err);
