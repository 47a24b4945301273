/* Telling clients about memory: why a claim is refused or waits, and how much there is. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Takes a look, and refuses a claim whose memory could never fit. */
int memory_check(struct ledger *ledger, struct claim *claim, struct pin_error *err);

/* What a waiter needs and who is in its way, if its memory does not fit. Else `text` stays. */
void memory_explain_wait(const struct ledger *ledger, const struct claim *waiter, char *text,
                         size_t size);

/* {total, available, claimed} */
json_object *memory_status(const struct ledger *ledger);

/* {total, available} within the claim's limits, and beside other claims. */
json_object *memory_survey(struct ledger *ledger, struct claim *claim);

/* Adds "memory" to the status of a job that claims any; of a sweep, with its later claims. */
void memory_put_claimed(json_object **entry, const struct claim *claim);
