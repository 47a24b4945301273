/* The agent on the head's own host, which is simply forked. */
#pragma once

#include "launcher/job/job.h"
#include "launcher/reach/tree.h"

/* What the child runs. main() sets it, so that head and agent share nothing but their link. */
extern void (*local_agent_main)(int link);

struct local {
    pid_t pid; /* 0 if no host is this host, or the agent is gone */
    int socket;
    uint32_t host; /* the first of job->hosts that is this host */
    bool adopts_orphans;
    bool has_ranks; /* from the launch until the agent says that nothing is left */
};

bool local_is_named(const struct job *job, size_t host);

/* The host whose agent the head forks; job->hosts.count if there is none. */
uint32_t local_first_host(const struct job *job);

/* Call it before there is an event loop or a signal handler to inherit. */
void local_fork(struct local *local, const struct job *job);

#define LOCAL_AGENT_OPTION "--local-agent"

/* For later on: the child runs a fresh pinrun with that option, and the link as stdin. */
void local_fork_and_exec(struct local *local, const struct job *job);

/* While `has_ranks`, which this sets, the head clears up if the agent cannot. */
void local_stand_by(struct local *local);

/* Kills the agent without waiting, so that the head can work while the kernel clears it away. */
void local_kill(const struct local *local);

/* Ends the agent, and clears away what it did not. */
void local_finish(struct local *local, const struct tree *tree);
