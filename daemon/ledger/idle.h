/* Telling whether a job that holds cores is idle, by the CPU time of its processes. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Brings `is_idle` up to date for the jobs that `claim` competes with, and returns whether that
 * changed for any. A verdict may take a second look, a quarter of a second later. */
bool idle_look(struct ledger *ledger, const struct claim *claim, int64_t now);
