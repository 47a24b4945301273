#include "daemon/node/limits.h"

#include <unistd.h>

enum {
    MIB = 1 << 20,
    MAX_BUFFERED_MIB = 64,
    MAX_KEPT_MIB = 64,
    /* json-c takes most of a kilobyte for an empty object. A rankfile makes three a rank. */
    MAX_BRACKETS = 8 * PIN_MAX_HOST_RANKS,
    /* Enough for the largest job inside another. Each makes the status longer. */
    MAX_RUNNING_RANKS = 2 * PIN_MAX_HOST_RANKS,

    OWN_DESCRIPTORS = 64,    /* for its files, and those that answering a request opens */
    CLAIM_DESCRIPTORS = 3,   /* lifeline, locks and notify_fd */
    JOB_CONNECTIONS = 2,     /* a client does not wait for the reply to `started` */
    JOBS_PER_CONNECTION = 4, /* under one's own daemon, where nobody else can hold connections */
};

static bool has_limits(const struct config *config, uid_t uid)
{
    return uid != 0 && config->max_connections > 0;
}

/* Claims and connections each have their part of the descriptors, so that a full ledger keeps no
 * waiter from asking again. Root may change the limit while the daemon runs. */
static size_t room_for_jobs(const struct config *config)
{
    long spare = sysconf(_SC_OPEN_MAX) - OWN_DESCRIPTORS;
    if (config->system)
        return (size_t)MAX(spare / (CLAIM_DESCRIPTORS + JOB_CONNECTIONS), 1);
    return (size_t)MAX(spare * JOBS_PER_CONNECTION / (JOBS_PER_CONNECTION * CLAIM_DESCRIPTORS + 1),
                       1);
}

static size_t room_for_connections(const struct config *config)
{
    size_t jobs = room_for_jobs(config);
    return config->system ? JOB_CONNECTIONS * jobs
                          : MAX(jobs / JOBS_PER_CONNECTION, JOB_CONNECTIONS);
}

/* A user gets half of what the others have left, and never the last one, which is root's. */
static bool is_over_quota(const struct config *config, size_t own, size_t all, size_t room)
{
    return config->system && own + all + 1 >= room;
}

bool limits_allow_accepting(const struct config *config, size_t all)
{
    return all < room_for_connections(config);
}

static int refuse_count(size_t own, const char *what, bool by_descriptors, struct pin_error *err)
{
    return pin_fail(err, PIN_INVALID, "you have %zu %s, which is %s", own, what,
                    by_descriptors ? "your share of pind's descriptors; let some end first, or "
                                     "have root raise its limit on open files"
                                   : "this node's limit; let some end first");
}

int limits_check_connection(const struct config *config, uid_t uid, size_t own, size_t all,
                            struct pin_error *err)
{
    bool below_limit = own / JOB_CONNECTIONS < config->max_connections;
    if (!has_limits(config, uid) ||
        (below_limit && !is_over_quota(config, own, all, room_for_connections(config))))
        return 0;
    return refuse_count(own, "connections to pind open", below_limit, err);
}

int limits_check_buffered(const struct config *config, uid_t uid, size_t bytes,
                          struct pin_error *err)
{
    if (!has_limits(config, uid) || bytes <= (size_t)MAX_BUFFERED_MIB * MIB)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "your unfinished requests and unread replies take over %d MiB of pind's "
                    "memory; end the programs that have stalled",
                    MAX_BUFFERED_MIB);
}

int limits_check_length(size_t length, struct pin_error *err)
{
    if (length <= PIN_MAX_MESSAGE)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "a request to pind is one line of at most %d MiB; name fewer CPUs or ranks",
                    PIN_MAX_MESSAGE / MIB);
}

/* Those in strings count too: telling them apart would take a second parser. */
int limits_check_structure(const char *line, size_t length, struct pin_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += line[i] == '{' || line[i] == '[';
    if (count <= MAX_BRACKETS)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "a request to pind has at most %d objects and arrays; name fewer CPUs or ranks",
                    MAX_BRACKETS);
}

/* Waiters that took the last descriptors could never be granted. Its client waits outside. */
static int check_room(const struct node *node, struct pin_error *err)
{
    size_t all = node->ledger.ngranted + node->ledger.nwaiting;
    if (all < room_for_jobs(&node->config))
        return 0;
    return pin_fail(err, PIN_FULL,
                    "needs room in the queue: with its limit of %ld open files pind can hold %zu "
                    "job%s; raise 'ulimit -Hn', and run 'pinctl shutdown'",
                    sysconf(_SC_OPEN_MAX), all, PIN_PLURAL(all));
}

/* For a user who has `own` claims, and would have so many bytes. */
static int check_share(const struct node *node, size_t own, size_t bytes, struct pin_error *err)
{
    const struct config *config = &node->config;
    size_t all = node->ledger.ngranted + node->ledger.nwaiting;
    bool below_limit = own < config->max_connections;
    if (!below_limit || is_over_quota(config, own, all, room_for_jobs(config)))
        return refuse_count(own, "jobs running or waiting here", below_limit, err);
    if (bytes > (size_t)MAX_KEPT_MIB * MIB)
        return pin_fail(err, PIN_INVALID,
                        "what your jobs ask for here would take over %d MiB of pind's memory; let "
                        "some end first, or name fewer CPUs",
                        MAX_KEPT_MIB);
    return 0;
}

int limits_check_claim(const struct node *node, const struct claim *claim, struct pin_error *err)
{
    const struct ledger *ledger = &node->ledger;
    if (!node->config.system && !claim->parent && check_room(node, err) < 0)
        return -1;
    size_t own = 0, bytes = claim_count_bytes(claim);
    if (!has_limits(&node->config, claim->uid) ||
        check_share(node, ledger->ngranted + ledger->nwaiting, bytes + ledger->bytes, NULL) == 0)
        return 0; /* even if all claims are this user's */
    const struct claims *lists[] = {&ledger->granted, &ledger->waiting};
    for (size_t i = 0; i < PIN_COUNT(lists); i++) {
        const struct claim *other;
        TAILQ_FOREACH (other, lists[i], link) {
            own += other->uid == claim->uid;
            bytes += other->uid == claim->uid ? other->bytes : 0;
        }
    }
    return check_share(node, own, bytes, err);
}

int limits_check_ranks(const struct node *node, const struct claim *claim, struct pin_error *err)
{
    if (!has_limits(&node->config, claim->uid) || claim->reservation ||
        claim->nranks + node->ledger.nranks <= MAX_RUNNING_RANKS)
        return 0;
    size_t nranks = claim->nranks;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &node->ledger.granted, link)
        nranks += holder->uid == claim->uid ? holder->nranks : 0;
    if (nranks <= MAX_RUNNING_RANKS)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "you would have %zu ranks running here, and the limit is %d; let some jobs end "
                    "first",
                    nranks, MAX_RUNNING_RANKS);
}
