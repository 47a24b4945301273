/* What the queue knows of a claim beyond its request. */
#pragma once

#include "libpin/sys/json.h"

/* What the head of a job on several hosts needs to know of each host's queue. */
struct advice {
    int64_t overdue; /* since when, in microseconds of the time of day; or 0 */
    bool obstructed; /* it could not run even if all running jobs ended */
    bool passed;     /* a later job has started */
    bool ready;      /* only later jobs are in its way, and the node can afford to keep cores */
    bool held;       /* behind another job of its user: see order.h */
};

struct turn {
    /* From the launcher. Times are in milliseconds. */
    int64_t timeout;    /* after its start, the job is told to end; or 0 */
    int64_t kill_after; /* it can take this much longer */
    bool suspended;     /* the user has stopped it */
    bool standby;       /* it waits on another host */
    bool spans_hosts;
    bool was_queued; /* when it arrived, a daemon had queued it before */
    bool obstructed_elsewhere;
    int64_t overdue_elsewhere;
    int64_t detached, promoted; /* when, in microseconds of the time of day; or 0 */

    int64_t promoted_before; /* the next ticket at that time */

    /* Kept by protection.c. */
    bool stopped;         /* the process of a waiter, or the ranks of a holder */
    bool was_unprotected; /* when the queue was last put in order */

    bool paused; /* suspended, on standby, stopped or held: it could not use its cores */

    /* Kept by overdue.c. */
    int64_t passes;  /* later jobs that have started */
    int64_t kept_ms; /* for how long cores have been idle for it that another waiter could use */
    bool idles_cores;
    bool is_counted; /* among the passes of earlier waiters */
    struct advice advice;

    /* Kept by waiters.c. */
    size_t ahead; /* waiters before it */
    int64_t stored_passes;
    struct advice published; /* as its record and its launcher have it */
};

/* Reads the fields of a request or a record. */
void turn_read(struct turn *turn, json_object *json, struct pin_error *err);

/* The same for a claim that asks again. Returns whether it is worth trying anew. */
bool turn_update(struct turn *turn, json_object *message);

void turn_set_stopped(struct turn *turn, bool stopped);
void turn_set_held(struct turn *turn, bool held);

void turn_put(const struct turn *turn, json_object **record);

/* For the reply to a waiter. */
json_object *turn_advice(const struct turn *turn);
bool turn_has_new_advice(const struct turn *turn);

/* Whether keeping cores for this waiter would help it to start. */
bool turn_is_protected(const struct turn *turn);
