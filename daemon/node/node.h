/* The daemon's state, and a claim's life in it: admitted, removed, restored after a restart. */
#pragma once

#include <event2/event.h>

#include "daemon/host/backend.h"
#include "daemon/host/drains.h"
#include "daemon/node/config.h"

struct node {
    struct event_base *base;
    struct pin_topo *topo;
    const struct backend *backend;
    hwloc_bitmap_t online; /* the kernel's list when `topo` was last checked against it, or NULL */
    struct config config;
    char id[PIN_KEY_SIZE]; /* tells two names of one host from two hosts */
    int store;
    int lock_file;
    int64_t locks_linger_until;  /* by pin_now(); see note_lingering_locks() */
    int gpu_lock_file;           /* the machine's, even where locks on CPUs are private */
    hwloc_bitmap_t foreign_gpus; /* scratch for scheduler.c */
    int cgroup;                  /* the subtree for reservations, or -1 */
    struct favour *favour;       /* or NULL; owned by main.c */
    struct accounts *accounts;   /* the same */
    struct event *patrol;
    struct ledger ledger;
    struct drains drains;
    struct foreign foreign, foreign_in_reservations;
    struct event *service;   /* serves the waiters: when cores come free, and each second */
    struct event *look;      /* at the jobs that links wait for */
    int64_t holders_seen_at; /* by pin_now(); see protection.c */
    int64_t rebalance_after; /* by pin_now(), so that passes take a small part of its time */
    struct event *separation, *growth; /* see rebalance.h */
    struct event *shm_sweep;           /* see host/shm_sweep.h */
    struct event *idle_timer;          /* or NULL; see node_exit_when_idle() */
    struct timeval idle_limit;
    int64_t grants, waited; /* since it started; the second in milliseconds */
};

/* Ended claims are removed before any request is answered. */
enum { PRIORITY_LIFELINE, PRIORITY_DEFAULT, PRIORITIES };

/* Takes over `topo`, and restores the claims stored in the folder `dir`. The caller clears *node
 * whatever the result. */
int node_init(struct node *node, struct event_base *base, struct pin_topo *topo,
              const struct config *config, int dir, struct pin_error *err);

/* Leaves the stored claims for the next daemon. */
void node_clear(struct node *node);

/* How a new reservation would be enforced. */
enum enforcement node_enforcement(const struct node *node);

/* Starts the timer for confine_patrol(), if any reservation needs it. */
void node_patrol_soon(struct node *node);

bool node_is_empty(const struct node *node);

/* Ends the event loop after this long with no claims and no call of node_note_use(). */
int node_exit_when_idle(struct node *node, int seconds, struct pin_error *err);
void node_note_use(struct node *node);

/* Catches up with CPUs that have gone offline or come back. */
void node_follow_cpus(struct node *node);

/* Fits a new claim to this machine and to the job that it is nested in. */
int node_prepare(struct node *node, struct claim *claim, json_object *message,
                 struct pin_error *err);

/* Takes over a prepared claim as a waiter, or frees it. It stays only as long as someone holds a
 * write end of its lifeline, from store_extend_lifeline(). */
int node_admit(struct node *node, struct claim *claim, struct pin_error *err);

void node_remove(struct node *node, struct claim *claim);
