/* Measuring memory for the claims on it: the host's, their cgroups' and their own use. It is done
 * only when such a claim is to be placed. daemon/ledger/memory_room.h draws the conclusions. */
#pragma once

#include "libpin/place/occupancy.h"
#include "libpin/sys/memory.h"
#include "libpin/topo/topo.h"

struct claim;
struct ledger;

enum { MEMORY_MAX_LIMITS = 4 };

struct host_memory {
    struct pin_memory whole;
    struct pin_free_memory nodes;
    int64_t rests_until; /* after measuring many claims */
};

/* A cgroup with a limit. */
struct memory_limit {
    ino_t cgroup;
    struct pin_memory memory;
};

struct claim_memory {
    int64_t used; /* never more than its processes hold in RAM */
    struct memory_limit limits[MEMORY_MAX_LIMITS];
    size_t nlimits;
    int64_t floating_parent; /* the ticket of an enclosing claim that has no cores, or 0 */
    int64_t next_look;
};

/* Nothing is in use on a pretend machine. */
struct pin_memory memory_of_host(const struct pin_topo *topo);

/* At the host, and at the granted claims. */
void memory_look(struct ledger *ledger);

/* The same, and at a claim that is yet to be granted. */
void memory_look_for(struct ledger *ledger, struct claim *claim);

/* As memory_look_for(), but soon after a long look it leaves the granted claims alone if the claim
 * fits whatever they have freed since. */
void memory_look_enough_for(struct ledger *ledger, struct claim *claim);

/* The process outside all claims of memory that holds the most, within a cgroup unless that is 0.
 */
struct memory_user {
    pid_t pid; /* 0 if none is known */
    int64_t bytes;
};
struct memory_user memory_largest_user(const struct ledger *ledger, ino_t cgroup);
