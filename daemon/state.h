/* The daemon's state: all that it knows of its node. */
#ifndef PIND_STATE_H
#define PIND_STATE_H

#include <event2/event.h>

#include "daemon/backend.h"
#include "daemon/config.h"
#include "daemon/drains.h"

struct node {
    struct event_base *base;
    struct pin_topo *topo;
    const struct backend *backend;
    hwloc_bitmap_t online; /* the kernel's list when `topo` was last checked against it, or NULL */
    struct config config;
    char id[PIN_KEY_SIZE]; /* tells two names of one host from two hosts */
    int store;
    int lock_file;
    int cgroup; /* the subtree for reservations, or -1 */
    struct event *patrol;
    struct ledger ledger;
    struct drains drains;
    struct foreign foreign, foreign_in_reservations;
    struct event *service;    /* serves the waiters: when cores come free, and each second */
    struct event *idle_timer; /* a timer, or NULL; see node_exit_when_idle() */
    int64_t grants, waited;   /* since it started; the second in milliseconds */
};

#endif
