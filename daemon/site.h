/* What an administrator decides about a daemon. */
#ifndef PIND_SITE_H
#define PIND_SITE_H

#include "libpin/sys/base.h"

struct site {
    bool system; /* it serves every user */
    bool slot_is_thread;
    const char *cgroup;  /* the delegated subtree; NULL for the daemon's own cgroup */
    const char *lasting; /* the folder for what outlives a reboot; NULL for the daemon's own */

    /* For each user but root; 0 is no limit. */
    size_t max_cores;
    size_t max_connections; /* as many claims, and twice as many connections */
};

#endif
