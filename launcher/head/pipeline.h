/* Finding other jobs in this one's pipeline. They have to run at the same time: one that holds
 * cores while the other waits for them blocks on the pipe, and never ends. */
#pragma once

#include "launcher/util/alloc.h"

struct pipeline_partner {
    pid_t pid; /* of its head, or 0 if there is none */
    bool waits;
};

/* One that does not wait, if there is any. It reads the descriptors of all the user's processes. */
struct pipeline_partner pipeline_find_partner(void);

/* Other heads see that this one waits for as long as it keeps the result open. That may be -1. */
int pipeline_show_waiting(void);
bool pipeline_is_waiting(pid_t head);
