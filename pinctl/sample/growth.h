/* Finding the processes whose memory keeps growing. */
#pragma once

#include "libpin/sys/procscan.h"
#include "pinctl/sample/sample.h"

struct growth {
    struct grower *suspects;
    size_t nsuspects;
    int64_t began;
};

/* Notes the size of every process. The caller clears *growth whatever the result. */
int growth_begin(struct growth *growth, const struct pin_procscan *scan, struct pin_error *err);
void growth_clear(struct growth *growth);

/* Call it a second later. If any process has grown, it watches for up to two seconds more, and
 * gives those that go on their `growth` in the sample. */
int growth_follow(struct growth *growth, struct sample *sample, const struct pin_procscan *scan,
                  struct pin_error *err);
