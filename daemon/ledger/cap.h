/* The limit of --max-user-cores. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Whether the claim counts toward a limit. Even one that floats must then be in the ledger. */
bool cap_applies(const struct ledger *ledger, const struct claim *claim);

/* How many more cores the claim's user may hold; SIZE_MAX for any number. */
size_t cap_room(const struct ledger *ledger, const struct claim *claim);

/* How many cores the user of a granted claim holds beyond the limit. */
size_t cap_excess(const struct ledger *ledger, const struct claim *claim);

/* Whether `ncores` more would take the claim's user over the limit. */
bool cap_is_reached(const struct ledger *ledger, const struct claim *claim, size_t ncores);

/* The same as a failure: PIN_FULL, or PIN_INVALID if waiting cannot help. */
int cap_check(const struct ledger *ledger, const struct claim *claim, size_t ncores,
              struct pin_error *err);
