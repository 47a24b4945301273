/* Which processes belong to a reservation, and whether they run. */
#pragma once

#include <dirent.h>

#include "daemon/ledger/ledger.h"

/* The next process in /proc whose user has a reservation, with that user in *uid; or 0. */
pid_t members_next_candidate(const struct ledger *ledger, DIR *proc, uid_t *uid);

/* The reservation that the process or an ancestor has entered, or that its launch is nested in. */
struct claim *members_reservation_of(const struct ledger *ledger, pid_t pid);

/* Whether Pin placed the process, or an ancestor, through this daemon or without it. */
bool members_is_placed_by_pin(const struct ledger *ledger, pid_t pid);

/* How many of the process's threads run, or wait for a CPU. */
size_t members_count_running(pid_t pid);

/* Whether a process that entered the reservation is still there. */
bool members_any_entrant(const struct claim *reservation);

/* Sets each reservation's is_idle to whether its job is suspended: one of its processes is stopped,
 * and none runs. Returns whether any has changed. */
bool members_note_suspended(const struct ledger *ledger);
