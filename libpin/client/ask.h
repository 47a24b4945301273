/* Asking the daemon for cores, and holding on to them. */
#pragma once

#include "libpin/client/client.h"
#include "libpin/client/gpu_check.h"
#include "libpin/place/place.h"

/* A waiter asks again to notice a daemon that hangs, at most this often. */
enum { PIN_ASK_AGAIN_MS = 5000 };

struct pin_ask {
    /* Filled in by the caller, who keeps what these point to. */
    const char *job;
    const char *command;
    const struct pin_request *request;
    const int *ranks;      /* the job's number for each rank of the request; NULL counts from 0 */
    int64_t timeout;       /* milliseconds after its start at which the job is ended, or 0 */
    const char *batch_job; /* whose reservation to divide; at first, the one in the environment */
    json_object *turn;     /* more for the queue, as daemon/ledger/turn.h reads it; or NULL */
    json_object *details;  /* from pin_details_copy(), or NULL */
    enum pin_when_full when_full;
    bool paused;           /* a waiter keeps its place, but is passed over */
    bool shape_only;       /* a survey leaves out "free_cores", which saves a look at all threads */
    bool nonblocking;      /* a daemon that cannot serve it just now is no failure: see `delayed` */
    bool starts_no_daemon; /* with `nonblocking`: it is also delayed while none runs */

    char key[PIN_KEY_SIZE];
    int pending;            /* the connection of a request that has not been answered, or -1 */
    bool heard;             /* a daemon has answered, now or before */
    struct pin_reply reply; /* its descriptors are the claim, or the place in the queue */
    struct pin_gpu_check gpus;

    /* If set, there is no new answer and nothing was given up: ask again as a waiter does. */
    bool delayed;
    struct pin_error delay; /* why */
    int64_t delayed_since;  /* by pin_now() */

    /* The last answer. The texts last until the next. */
    bool granted;
    struct pin_placement placement;
    bool pretend;       /* the CPUs are not this machine's, so bind nothing */
    bool shared;        /* with another job or with foreign load */
    bool nested;        /* cut from the cores of an enclosing job */
    bool gives_way;     /* the request yields, and its cores are now wanted or drained */
    int again_ms;       /* how long a waiter leaves the daemon alone; more in a long queue */
    const char *reason; /* who is in the way, if it waits or shares */
};

/* The id of the batch job that an environment belongs to, or NULL. `env` may be NULL. */
const char *pin_batch_job_id(char *const env[]);

void pin_ask_init(struct pin_ask *ask);

/* Claims, or joins the queue. A waiter calls this again when pin_ask_fd() turns readable
 * or ask->again_ms have passed, and keeps its place. A failure gives up whatever was held. */
int pin_ask_claim(struct pin_ask *ask, struct pin_error *err);

/* May be -1. */
int pin_ask_fd(const struct pin_ask *ask);

/* The same answer without claiming or queueing. */
int pin_ask_preview(struct pin_ask *ask, struct pin_error *err);

/* What the request's allowed and excluded sets leave of this node: {"shape": the counts of struct
 * pin_shape, "free_cores", "daemon": its random id}. The caller frees the result, which is NULL
 * after a failure or a delay. */
json_object *pin_ask_survey(struct pin_ask *ask, struct pin_error *err);

/* Tells the daemon the ranks' processes, for display. */
void pin_ask_started(const struct pin_ask *ask, const pid_t pids[]);

/* Ends the claim now, though other processes hold it. Returns 1 if claims that were cut from it go
 * on, 0 if none do, and -1 if the daemon could not be told. */
int pin_ask_end(const struct pin_ask *ask);

/* Lets go of the claim, which ends when no other process holds it. It can then be asked anew. */
void pin_ask_release(struct pin_ask *ask);
