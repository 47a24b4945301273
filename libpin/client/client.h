/* Sending a request to the daemon, and starting one if need be. */
#pragma once

#include "libpin/client/proto.h"

enum { PIN_CALL_TIMEOUT_MS = 5000 };

struct pin_reply {
    json_object *body;
    int fds[PIN_CLAIM_FDS]; /* -1 where none came */
    int connection;         /* the daemon closes it when it has news for a waiter, or exits */
};
#define PIN_NO_REPLY ((struct pin_reply){.fds = {-1, -1}, .connection = -1})

/* Sends the request, which it takes over, starting the daemon if none runs and asking again if
 * one dies in mid-call. The caller clears *reply, whatever the result. */
int pin_call(json_object *request, struct pin_reply *reply, struct pin_error *err);

/* The same without starting a daemon. If none runs it succeeds, and reply->body is NULL. */
int pin_call_running(json_object *request, struct pin_reply *reply, struct pin_error *err);

/* The same, but never with a daemon of the user's own, unless PIND_DIR names it. */
int pin_call_system(json_object *request, struct pin_reply *reply, struct pin_error *err);

/* pin_call() and pin_call_running() for a caller that has other work. If the daemon has not
 * answered after a moment they return PIN_UNANSWERED, and *err says what to do should that last.
 * The request then stays on its way in *pending, which starts as -1 and which the caller closes to
 * give up. Call again when it turns readable, or after a while, as it is -1 if nothing was sent. */
enum { PIN_UNANSWERED = 1 };
int pin_call_nonblocking(json_object *request, int *pending, struct pin_reply *reply,
                         struct pin_error *err);
int pin_call_running_nonblocking(json_object *request, int *pending, struct pin_reply *reply,
                                 struct pin_error *err);

/* The process at the other end of a connection, or 0. */
pid_t pin_daemon_pid(int connection);

/* The daemon's status, which the caller frees. */
json_object *pin_call_status(struct pin_error *err);

void pin_reply_clear(struct pin_reply *reply);

/* Tells a running daemon something that it can do without, and waits for no reply. */
void pin_notify(json_object *request);
