/* Placing a new claim where widths are guesses: its own may narrow or widen, and those of running
 * jobs may make room. */
#pragma once

#include "daemon/ledger/queue.h"

/* As queue_place(). The placement may have cores that the caller must take from their lenders. */
int guess_place(const struct ledger *ledger, struct claim *claim, struct load load, int64_t now,
                struct pin_error *err);
