#include "libpin/client/gpu_check.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "libpin/client/ask.h"
#include "libpin/sys/proc.h"

/* Without persistence mode, NVML takes a second or so to wake each card. */
enum { LOOK_TIMEOUT_MS = 15000 };
enum { WATCH_MS = 1000, RECENT_MS = 2000 };

static pid_t pid_of(json_object *holder)
{
    return (pid_t)pin_get_int(holder, "pid", INT32_MAX, NULL);
}

static json_object *describe(json_object *card, json_object *holder)
{
    char text[128];
    const char *user = pin_get_text(holder, "user", NULL);
    if (strcmp(user, "?") == 0)
        snprintf(text, sizeof text, "a process that is hidden here (pid %d)", pid_of(holder));
    else
        snprintf(text, sizeof text, "%s (pid %d, %s)", pin_get_text(holder, "command", NULL),
                 pid_of(holder), user);
    return PIN_OBJECT({"address", json_object_get(pin_get(card, "address"))},
                      {"pid", pin_json_int(pid_of(holder))}, {"holder", pin_json_text(text)});
}

/* A program that claims through libpin may have opened the cards already. */
static void add_if_held(json_object **held, json_object *card)
{
    for (size_t i = 0; i < pin_get_length(card, "holders", NULL); i++) {
        json_object *holder = pin_get_item(card, "holders", i);
        if (pid_of(holder) != getpid()) {
            pin_json_append(held, describe(card, holder));
            return;
        }
    }
}

/* A driver that fails for a moment does not free a card whose holder still exists. */
static void keep_if_unknown(json_object **held, json_object *old, json_object *result)
{
    json_object *card = pin_gpu_find(result, "gpus", pin_get_text(old, "address", NULL));
    if (!pin_get(card, "holders") && pin_proc_owner(pid_of(old)) != (uid_t)-1)
        pin_json_append(held, json_object_get(old));
}

static int take_result(struct pin_gpu_check *check, struct pin_error *err)
{
    json_object *result = check->look.result, *held = json_object_new_array();
    for (size_t i = 0; i < pin_get_length(result, "gpus", NULL); i++)
        add_if_held(&held, pin_get_item(result, "gpus", i));
    for (size_t i = 0; check->held && i < json_object_array_length(check->held); i++)
        keep_if_unknown(&held, json_object_array_get_idx(check->held, i), result);
    json_object_put(check->held);
    check->held = held;
    check->looked = pin_now();
    return held ? 0 : pin_fail_memory(err);
}

/* A waiter that only Pin's jobs hold up leaves the drivers alone. */
static bool needs_look(const struct pin_ask *ask)
{
    json_object *reply = ask->reply.body;
    return !ask->delayed && !ask->paused &&
           (!reply || pin_get(reply, "placement") || pin_get_bool(reply, "gpus_held", NULL));
}

static int look_if_needed(struct pin_ask *ask, struct pin_error *err)
{
    struct pin_gpu_look *look = &ask->gpus.look;
    if (look->child && ask->paused) {
        pin_gpu_look_clear(look);
        ask->delayed = false;
    }
    if (!look->child && !needs_look(ask))
        return 0;
    if ((!look->child && pin_gpu_look_start(look, LOOK_TIMEOUT_MS, err) < 0) ||
        pin_gpu_look_continue(look, !ask->nonblocking, err) < 0)
        return -1;
    ask->delayed = look->child != 0;
    if (!ask->delayed)
        return take_result(&ask->gpus, err);
    ask->delay = (struct pin_error){0};
    ask->delayed_since = pin_now(); /* the daemon is not to blame */
    ask->again_ms = (int)MAX(look->deadline - ask->delayed_since, 1);
    return 0;
}

/* Returns whether the answer stands. */
static bool take_answer(struct pin_ask *ask)
{
    struct pin_gpu_check *check = &ask->gpus;
    bool is_recent = check->looked && pin_now() - check->looked < RECENT_MS;
    check->confirms = ask->granted && !ask->paused && !is_recent && !check->confirms;
    check->looked = 0;
    ask->granted &= !check->confirms;
    if (pin_get_bool(ask->reply.body, "gpus_held", NULL))
        ask->again_ms =
            MAX((int)pin_get_int(ask->reply.body, "again_ms", INT32_MAX, NULL), WATCH_MS);
    return !check->confirms;
}

int pin_gpu_check_call(struct pin_ask *ask, pin_ask_call *call, const char *verb,
                       struct pin_error *err)
{
    if (pin_request_ngpus(ask->request) == 0)
        return call(ask, verb, err);
    do {
        if (look_if_needed(ask, err) < 0) {
            pin_ask_release(ask);
            return -1;
        }
        if (!ask->gpus.look.child && call(ask, verb, err) < 0)
            return -1;
    } while (!ask->delayed && !take_answer(ask));
    return 0;
}

struct pin_field pin_gpu_check_field(const struct pin_gpu_check *check)
{
    if (!check->looked)
        return (struct pin_field){0};
    return (struct pin_field){"gpu_use", PIN_OBJECT({"held", json_object_get(check->held)},
                                                    {"shares", pin_json_bool(check->shares)})};
}

struct pin_error pin_gpu_check_warning(const struct pin_ask *ask)
{
    struct pin_error warning = {0};
    const char *sharers = pin_get_text(ask->reply.body, "gpu_sharers", NULL);
    const char *problem = pin_get_text(ask->gpus.look.result, "problem", NULL);
    if (*sharers)
        pin_fail(&warning, PIN_FULL, "too few GPUs are free, so the job shares with %s", sharers);
    else if (*problem)
        pin_fail(&warning, PIN_SYSTEM, "cannot tell whether the GPUs are in use outside Pin: %s",
                 problem);
    return warning;
}

void pin_gpu_check_clear(struct pin_gpu_check *check)
{
    pin_gpu_look_clear(&check->look);
    json_object_put(check->held);
    *check = (struct pin_gpu_check){.shares = check->shares};
}
