/* The system daemon's count of each user's hours. Those held come from the ledger alone; those used
 * are what the user's agents report. All but the last function accept the NULL of any other daemon.
 */
#pragma once

#include <event2/event.h>

#include "daemon/ledger/ledger.h"

struct accounts;

/* `state_dir` is relative to `dir`. The ledger has its restored claims. */
struct accounts *accounts_create(struct event_base *base, const struct ledger *ledger, int dir,
                                 const char *state_dir, struct pin_error *err);
void accounts_destroy(struct accounts *accounts);

/* Call it whenever the ledger may have changed. */
void accounts_follow(struct accounts *accounts);

void accounts_add_used(struct accounts *accounts, uid_t uid, int64_t cpu_ms, int64_t gpu_busy_ms);

/* An array with each user's totals since that date, or NULL if memory ran out. */
json_object *accounts_to_json(const struct accounts *accounts, int64_t since);
