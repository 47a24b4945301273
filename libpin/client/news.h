/* Hearing from the daemon what has become of a granted claim. */
#pragma once

#include "libpin/client/ask.h"

/* Where a granted claim yields, or a batch job may come to share its cores, ask->reply.connection
 * stays open. Call this when it turns readable: it brings `shared`, `gives_way` and `reason` up to
 * date, and connects anew. It fails if no daemon runs, and starts none. */
int pin_ask_for_news(struct pin_ask *ask);
