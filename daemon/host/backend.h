/* What differs between the real machine and a pretend one, where nothing runs or is bound. */
#pragma once

#include "daemon/host/foreign.h"

struct backend {
    const char *core_noun;        /* for the log */
    bool has_real_cpus;           /* to lock against other daemons, and to put in cgroups */
    enum enforcement enforcement; /* of reservations, where there is no cgroup */
    int (*scan_load)(struct foreign *foreign, pid_t client, struct pin_error *err);
    hwloc_bitmap_t (*read_online_cpus)(void); /* NULL if they are not known */
    /* Those of isolcpus=, between which the kernel moves no thread. NULL if there are none. */
    hwloc_bitmap_t (*read_isolated_cpus)(void);
    void (*adapt_request)(struct pin_request *request);
};

const struct backend *backend_for(const struct pin_topo *topo);
