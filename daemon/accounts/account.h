/* One user's series, and its file. A sample that the disk does not take is written with the next.
 */
#pragma once

#include "daemon/accounts/series.h"

struct account {
    uid_t uid;
    struct series series;
    bool is_stale;   /* the file lacks samples, or has damaged ones */
    bool is_foreign; /* the file is a later release's, and is left alone */
};

/* Set `uid`, and zero the rest. A missing file is an empty account. Returns -1 with errno set. */
int account_load(struct account *account, int folder);

void account_add(struct account *account, int folder, struct sample sample);
