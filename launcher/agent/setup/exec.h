/* Starting ranks: bound, with their memory policy, before their programs run. */
#pragma once

#include "launcher/agent/io/guard.h"
#include "launcher/agent/setup/part.h"
#include "libpin/client/ask.h"

/* All descriptors are borrowed; -1 is none. */
struct exec {
    const struct jobspec *jobspec;
    const struct program *program;
    size_t local_rank;
    int rank;
    int stdio[3];
    bool pty;            /* for stdout */
    bool is_traced;      /* it asks the agent to trace it, and stops after its exec */
    int pmi, pmi_number; /* a socket, and the number that it has in the rank */
    const int *claim;    /* PIN_CLAIM_FDS of them */
    struct pin_ask *ask; /* gains "memory_cgroup" in its reply, if the rank has joined one */
    int kill_socket;     /* a socket whose closing at the other end kills the rank's group */
    hwloc_const_bitmap_t cpus, mems; /* NULL to leave them as they are */
    struct guard *guard;             /* to start with a rank that has a terminal; or NULL */
    pid_t group;                     /* to join; 0 for one of its own */
    pid_t pid;                       /* 0 until it has been started */
};

/* Descriptors that ranks keep have at least this number, out of the way of shell scripts. */
enum { EXEC_KEPT_FDS = 20 };

/* Starts them in no particular order. Returns -1 after telling the head why one cannot start;
 * others may have. */
int exec_ranks(struct exec execs[], size_t count, const struct uplink *up);

/* Tells the head that what a rank needs could not be opened, as errno has it. */
void exec_refuse_descriptors(const struct uplink *up);
