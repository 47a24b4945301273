/* Sending a request to the daemon, and starting one if need be. */
#pragma once

#include "libpin/client/proto.h"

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

/* The daemon's status, which the caller frees. */
json_object *pin_call_status(struct pin_error *err);

void pin_reply_clear(struct pin_reply *reply);

/* Tells a running daemon something that it can do without, and waits for no reply. */
void pin_notify(json_object *request);
