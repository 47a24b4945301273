/* Adding up the tallies of a job's claims. */
#pragma once

#include "launcher/head/world.h"
#include "launcher/job/tally.h"
#include "libpin/history/record.h"

/* Starts zeroed. */
struct totals {
    struct open_claim *claims; /* that have not ended */
    size_t nclaims;
    struct host_cpus *hosts;
    size_t nhosts;
    int64_t sum[TALLY_FIGURES];
    int64_t most[TALLY_FIGURES]; /* that `sum` has been */
    bool has_any, is_nested, knows_gpus;
};

/* Takes a FRAME_TALLY. */
void totals_add(struct totals *totals, const struct world *world, const struct frame *frame);

/* Sets the record's figures. */
void totals_fill(const struct totals *totals, struct pin_record *record);

/* Every CPU that the job has had, as "a:0-3 b:0,2". The caller frees it. */
char *totals_hosts(const struct totals *totals);

void totals_clear(struct totals *totals);
