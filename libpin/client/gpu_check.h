/* Keeping a claim off the GPUs that processes outside Pin hold. The client looks before it first
 * asks, each second while such cards are in its way, and before it accepts a grant that it has
 * waited for. So no pid has to be understood: whoever is on a card that no job has is foreign. */
#pragma once

#include "libpin/client/gpu_look.h"

struct pin_gpu_check {
    bool shares; /* set by the caller: the user has asked to take held cards rather than wait */

    struct pin_gpu_look look;
    json_object *held; /* [{"address", "pid", "holder"}], as of the last look; or NULL */
    int64_t looked;    /* when, if the daemon has not answered since; or 0 */
    bool confirms;     /* the request repeats one that was granted without a recent look */
};

struct pin_ask;
typedef int pin_ask_call(struct pin_ask *ask, const char *verb, struct pin_error *err);

/* Makes the call, and for a request with GPUs the looks that it needs. A nonblocking ask is
 * `delayed` while one runs. */
int pin_gpu_check_call(struct pin_ask *ask, pin_ask_call *call, const char *verb,
                       struct pin_error *err);

/* For the request; it is left out if there is nothing new to tell. */
struct pin_field pin_gpu_check_field(const struct pin_gpu_check *check);

/* For the user of a granted claim: that its cards are held, or may be. Empty if all is well. */
struct pin_error pin_gpu_check_warning(const struct pin_ask *ask);

/* Keeps `shares`. */
void pin_gpu_check_clear(struct pin_gpu_check *check);
