/* Who holds which core and who waits. It owns no descriptor and reads no clock. */
#pragma once

#include "daemon/ledger/holdings.h"

TAILQ_HEAD(claims, claim);

/* GPUs beyond this number can be claimed, but are not kept for a waiter. */
enum { LEDGER_KEPT_GPUS = 64 };

enum { LEDGER_BUCKETS = 256 };

/* When a core or a GPU last came free. */
struct vacancy {
    int64_t next_ticket; /* waiters with a lower ticket were there already */
    int64_t since;
};

/* The time for which cores were kept idle that a waiter could have used; see overdue.h. */
struct idle_account {
    int64_t spent; /* milliseconds of one core, less what the node has earned since */
    size_t ncores; /* that have been idle since `time` */
    int64_t time;
};

struct ledger {
    const struct pin_topo *topo;
    struct claims granted;
    /* In the order of service: the overdue, then each user's oldest protected waiter, then the rest
     * by ticket. So users take turns, however many jobs one of them has queued. The first two kinds
     * are first_of_user, which a claim that yields never is. */
    struct claims waiting;
    size_t ngranted, nwaiting;
    size_t nranks, bytes; /* of the holders, and of all claims */
    struct holdings holdings;
    struct claims by_owner[LEDGER_BUCKETS];     /* the holders, in the order of their grants */
    LIST_HEAD(, claim) buckets[LEDGER_BUCKETS]; /* all claims, by their keys */
    struct vacancy *vacancies;                  /* one a core */
    struct vacancy gpu_vacancies[LEDGER_KEPT_GPUS];
    struct idle_account idle;
    struct host_memory memory;
    int64_t next_ticket;
    size_t max_user_cores; /* outside reservations, and not for root; 0 is no limit */
};

/* The caller clears the ledger whatever the result, which frees the claims still in it. */
int ledger_init(struct ledger *ledger, const struct pin_topo *topo, struct pin_error *err);
void ledger_clear(struct ledger *ledger);

/* Takes over a new claim as the last waiter. */
void ledger_admit(struct ledger *ledger, struct claim *claim, int64_t now);

/* Takes over a stored claim. Call it in the order of their tickets. */
void ledger_restore(struct ledger *ledger, struct claim *claim, int64_t now);

/* Makes a waiter the holder of its placement. */
void ledger_grant(struct ledger *ledger, struct claim *claim);

/* Makes a holder whose job has not started a waiter again, with its old ticket. Its cores
 * have been idle, which is charged. */
void ledger_take_back(struct ledger *ledger, struct claim *claim, int64_t now);

/* To be called when a waiter has become overdue, or turn_is_protected() has changed for it. */
void ledger_reorder(struct ledger *ledger, struct claim *claim);

void ledger_reparent(struct ledger *ledger, const struct claim *from, struct claim *to);

/* To be called when what a waiter asks for has changed. */
void ledger_forget_stuck(struct ledger *ledger);

/* Frees the claim. Those nested in it move up to its parent. */
void ledger_remove(struct ledger *ledger, struct claim *claim, int64_t now);

struct claim *ledger_find(const struct ledger *ledger, const char *key);
struct claim *ledger_find_reservation(const struct ledger *ledger, const char *job);

/* The holder after `last`, which may be NULL, of those that a process with this pid asked for. */
struct claim *ledger_next_of_owner(const struct ledger *ledger, pid_t pid, struct claim *last);

bool ledger_has_nested(const struct ledger *ledger, const struct claim *parent); /* or waiters */
bool ledger_has_waiter_in(const struct ledger *ledger, const struct claim *parent);

/* A job may have several claims, as a sweep has one for each task that runs. */
bool ledger_same_job(const struct claim *a, const struct claim *b);
/* Whether a granted claim belongs to a sweep that has an earlier claim in the list. */
bool ledger_is_later_of_sweep(const struct ledger *ledger, const struct claim *claim);

/* The next granted claim of the same sweep, or NULL. */
const struct claim *ledger_next_of_sweep(const struct claim *claim);

size_t ledger_cores_of_job(const struct ledger *ledger, const struct claim *claim);
