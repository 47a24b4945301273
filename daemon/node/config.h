/* pind's settings, from its command line and environment. */
#pragma once

#include "libpin/sys/base.h"

struct config {
    bool system;        /* it serves every user */
    bool on_demand;     /* started by a client: stdin is the locked folder, stderr its pipe */
    bool private_locks; /* PIND_DIR is set, so other daemons' jobs do not count */
    bool slot_is_thread;
    bool no_move;
    bool no_favour;
    bool users_apart;      /* no two users share a core */
    const char *topology;  /* of a pretend machine, or NULL */
    const char *cgroup;    /* the delegated subtree; NULL for the daemon's own cgroup */
    const char *state_dir; /* for what outlives a reboot; NULL for the daemon's own folder */

    /* For each user but root; 0 is no limit. */
    size_t max_cores;
    size_t max_connections; /* as many claims, and twice as many connections */
};

/* Exits after --help, --version or a mistake. */
struct config config_parse(char **args);
