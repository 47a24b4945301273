/* One job's claim on this node, granted or waiting, and its stored form. */
#pragma once

#include <sys/queue.h>

#include "daemon/ledger/held_gpus.h"
#include "daemon/ledger/memory.h"
#include "daemon/ledger/turn.h"
#include "libpin/client/proto.h"
#include "libpin/place/place.h"

enum { CLAIM_RECORD_VERSION = 1, CLAIM_MAX_ENTRANTS = 4096 };

/* What keeps a reservation's processes on its CPUs. */
enum enforcement { ENFORCEMENT_NONE, ENFORCEMENT_AFFINITY, ENFORCEMENT_CGROUP, ENFORCEMENT_BATCH };
extern const char *const enforcement_names[]; /* ends with NULL */

/* Names one process. A pid alone is reused, and can be the same in two containers. */
struct process_id {
    pid_t pid;
    int64_t started;
};

struct claim_rank {
    int rank;
    pid_t pid; /* 0 until it has started */

    /* Kept by width.c, once it is granted. */
    const struct pin_group *group;
    size_t start_width;
    size_t use;        /* the threads that it keeps busy; 0 until its agent has said */
    bool binds;        /* it binds its own threads */
    bool has_children; /* claims are nested in it */
};

/* Kept by idle.c. */
struct idle_watch {
    int64_t since, running; /* its CPU time in nanoseconds, as of when it was last seen to work */
    int64_t looked, seen_active;
};

struct claim {
    char key[PIN_KEY_SIZE]; /* chosen by the client, so that it can repeat its request */
    char job[PIN_NAME_SIZE];
    char command[PIN_NAME_SIZE];
    json_object *details; /* see libpin/client/details.h; or NULL */
    bool reservation;     /* `job` is then a batch job's id */
    uid_t uid;
    struct process_id owner; /* who asked; never trusted to say that the claim is alive */
    struct claim_rank *ranks;
    size_t nranks;

    struct pin_request request;
    struct turn turn;
    struct held_gpus held_gpus;
    struct claim_memory memory;
    enum pin_when_full when_full;

    /* See claim_fit(). */
    bool fit_is_stale;         /* memory ran out while the next two were worked out */
    hwloc_bitmap_t off_limits; /* what is excluded or drained; NULL if no drain binds it */
    struct pin_demand demand;

    bool granted;
    bool shared;
    bool took_kept_cores; /* it would not wait, and took cores kept for a waiter */
    bool is_idle;         /* at the last look; its cores are then the first to be shared */
    bool is_long_idle;    /* so that another user may share them */
    struct pin_placement placement;
    struct idle_watch idle_watch;

    hwloc_bitmap_t home; /* its CPUs, without those that it has grown into */
    int64_t moves;
    int64_t moved_at, lent_at;
    bool has_untold_move; /* its agent has not asked since */
    bool awaits_report;   /* restored, so its widths stay until its agent tells what they use */
    bool is_contended;    /* its ranks wait for their CPUs, so foreign load is worth looking for */
    bool is_recalled;     /* it yields, and the job that lent it cores uses them again */

    /* Of a reservation. The descendants and sessions of the processes that entered count too. */
    enum enforcement enforcement;
    struct process_id *entrants;
    size_t nentrants;

    /* Kept by the ledger. */
    struct claim *parent; /* the claim that this one's cores are cut from */
    int64_t since;        /* when it arrived or was granted */
    bool first_of_user;   /* its user's oldest waiter among those with its parent */
    bool has_had_children;
    size_t bytes; /* claim_count_bytes() when it came */
    LIST_ENTRY(claim) in_bucket;
    TAILQ_ENTRY(claim) of_owner, in_special; /* of a holder, like the next two */
    struct holding *holding;                 /* NULL if it is special; see holdings.h */
    int64_t grant_number;
    struct claim *next_first; /* scratch for order.c */
    /* Side by side, since a walk along a long queue reads only these. */
    int64_t ticket;       /* the order of arrival */
    int64_t stuck_behind; /* the ticket of a waiter that it is known to be stuck behind, or 0 */
    TAILQ_ENTRY(claim) link;

    /* Kept by the node, which releases them before the claim is freed. */
    struct event *lifeline;
    struct node *node;         /* for the lifeline's callback */
    struct favour_job *favour; /* or NULL */
    const char *memory_cgroup; /* the folder that limits its ranks' memory, or NULL */
    int notify_fd;             /* its client's connection, closed to make it ask again */
    int locks;
    bool locks_are_for_gpus; /* they are in another file than the daemon's locks on CPUs */
    bool had_spare;          /* when they were last set */
};

/* Reads a client's request. The caller frees the result with claim_free(). */
struct claim *claim_from_request(json_object *message, struct pin_error *err);
struct claim *claim_new(struct pin_error *err);
void claim_free(struct claim *claim); /* accepts NULL */

/* Whether the claim must avoid drained cores. A launch inside another job need not, nor a job whose
 * batch system chose its cores. */
bool claim_avoids_drains(const struct claim *claim);

/* Works out claim->off_limits and claim->demand, anew if need be. A claim that can never be met is
 * left without demand.cpus. */
int claim_fit(struct claim *claim, const struct pin_topo *topo, hwloc_const_bitmap_t drained,
              struct pin_error *err);

/* The request to place, which borrows from the claim. */
struct pin_request claim_fitted_request(const struct claim *claim);

/* The part of its memory that grows with the request. */
size_t claim_count_bytes(const struct claim *claim);

/* False for a job whose ranks float over the free cores. */
bool claim_holds_cores(const struct claim *claim);

/* Whether it may start with other widths than its guesses. claim->demand is then for the least. */
bool claim_is_flexible(const struct claim *claim);

/* The most cores that its guesses may grow to; SIZE_MAX for any number. */
size_t claim_most_cores(const struct claim *claim);

bool claim_is_suspended(const struct claim *claim); /* a batch job, as of the last look */
bool claim_is_stopped(const struct claim *claim);   /* by the first rank that still exists */
bool claim_key_is_valid(const char *key);

json_object *claim_to_record(const struct claim *claim);

/* The parent is left for the caller to find by the record's "parent" key. */
struct claim *claim_from_record(json_object *record, struct pin_error *err);
