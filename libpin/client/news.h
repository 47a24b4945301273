/* Hearing from the daemon what has become of a granted claim. */
#pragma once

#include "libpin/client/ask.h"

enum pin_news {
    PIN_NEWS_HEARD,
    PIN_NEWS_LATER, /* no daemon runs, or the request is still on its way in ask->pending */
    PIN_NEWS_NEVER, /* the daemon does not know the claim */
};

/* Where a claim listens or yields, ask->reply.connection stays open. Call this when it turns
 * readable, or with something to report: it brings the last answer up to date, and connects anew.
 * It takes over `report`, and starts no daemon.
 *
 * If the claim has moved, *before gets the old placement unless it is NULL. The caller zeroes that
 * first, and clears it. */
enum pin_news pin_ask_for_news(struct pin_ask *ask, json_object *report, bool may_block,
                               struct pin_placement *before);
