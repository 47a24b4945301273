/* The processes of one host's ranks, or of a sweep's task: starting, signalling and reaping them,
 * and telling when they are over. There is one in a process, which it makes a subreaper.
 *
 * They are over when each has exited and nothing holds their output any more. Once they have been
 * told to end, only their process groups are waited for. */
#pragma once

#include <sys/resource.h>

#include "launcher/agent/claim/cores.h"
#include "launcher/agent/io/streams.h"
#include "launcher/agent/leftovers.h"
#include "launcher/agent/setup/exec.h"
#include "launcher/agent/terminal.h"

struct supervisor_calls {
    void (*exiting)(void *context, size_t local_rank); /* it is still in /proc; may be NULL */
    /* `status` is wait4()'s. What the rank wrote has been sent. */
    void (*exited)(void *context, size_t local_rank, int status, const struct rusage *used);
    void (*wants_terminal)(void *context, size_t local_rank); /* and is stopped for that */
    /* Once. With `has_leftovers`, nobody has told the ranks to end, and other processes still run.
     * Either way, supervisor_kill() or supervisor_disown() must follow. */
    void (*over)(void *context, bool has_leftovers);
};

enum supervisor_phase {
    SUPERVISOR_IDLE,
    SUPERVISOR_WORKING,
    SUPERVISOR_INTERRUPTED, /* by a signal that a script's background jobs ignore */
    SUPERVISOR_TERMINATING,
    SUPERVISOR_KILLED,
};

struct supervisor {
    struct cores *cores;     /* which also has the loop, the jobspec and the uplink */
    const struct tree *tree; /* whose remote shells are children too; or NULL */
    size_t nranks;
    const struct supervisor_calls *calls;
    void *context;
    const char *subject; /* of messages: "the ranks", or "task 3" */
    bool shows_prompts;  /* somebody may be watching, so unfinished lines are passed on */
    struct rank_terminal *terminal; /* of one of the ranks; or NULL */

    struct streams *streams;
    pid_t *pids;            /* by local rank; 0 unless it is running */
    pid_t *groups;          /* by local rank: its process group, which may have emptied; or 0 */
    int (*kill_sockets)[2]; /* by local rank: this end, and a copy of the rank's */
    size_t terminal_owner;  /* its local rank, once that has started; else SIZE_MAX */
    size_t nrunning;
    enum supervisor_phase phase;
    bool is_over, has_named_leftovers;
    struct event *changed, *linger, *notice, *resume;
    int64_t resume_ms;
};

/* Set the fields above the gap, and zero the rest. */
void supervisor_init(struct supervisor *supervisor);

/* Call it before the first of a set of processes is started. `over` follows even if none is. */
void supervisor_begin(struct supervisor *supervisor);

/* Adds the streams, the kill socket and the claim to each, and starts them. A stdio[0] other than
 * -1 is taken over as its input. Tells the head and returns -1 if one cannot be started. */
int supervisor_start(struct supervisor *supervisor, struct exec execs[], size_t count);

void supervisor_signal(struct supervisor *supervisor, int signal);

/* Whether every rank has exited, and other processes hold their output. */
bool supervisor_awaits_output(const struct supervisor *supervisor);

/* Kills all that is left, names it, and sends the rest of the output. */
void supervisor_kill(struct supervisor *supervisor);

/* Lets what is left live on, unbound. If there is any, the claim ends. */
void supervisor_disown(struct supervisor *supervisor);
