#include "libpin/client/ask.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { UNANSWERED_AGAIN_MS = 500, REFUSED_AGAIN_MS = 2000 };

const char *pin_batch_job_id(char *const env[])
{
    /* Of the batch systems that have a hook, and so reservations. */
    static const char *const names[] = {"PBS_JOBID=", "SLURM_JOB_ID="};
    for (size_t i = 0; env && i < PIN_COUNT(names); i++) {
        for (char *const *item = env; *item; item++) {
            if (strncmp(*item, names[i], strlen(names[i])) == 0)
                return *item + strlen(names[i]);
        }
    }
    return NULL;
}

void pin_ask_init(struct pin_ask *ask)
{
    *ask = (struct pin_ask){.pending = -1, .reply = PIN_NO_REPLY, .reason = ""};
    pin_random_token(ask->key, sizeof ask->key);
    ask->batch_job = pin_batch_job_id(environ);
}

static json_object *numbers_to_json(const int numbers[], size_t count)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < count; i++)
        pin_json_append(&array, pin_json_int(numbers ? numbers[i] : (int)i));
    return array;
}

static int read_answer(struct pin_ask *ask, struct pin_error *err)
{
    json_object *body = ask->reply.body, *placement = pin_get(body, "placement");
    ask->granted = placement != NULL;
    ask->pretend = pin_get_bool(body, "pretend", NULL);
    ask->shared = pin_get_bool(body, "shared", NULL);
    ask->nested = pin_get_bool(body, "nested", NULL);
    ask->gives_way = pin_get_bool(body, "gives_way", NULL);
    ask->reason = pin_get_text(body, "reason", NULL);
    int again_ms = (int)pin_get_int(body, "again_ms", INT32_MAX, NULL);
    ask->again_ms = MAX(again_ms, PIN_ASK_AGAIN_MS);
    pin_placement_clear(&ask->placement);
    if (!ask->granted)
        return 0;
    if (pin_placement_from_json(&ask->placement, placement, err) < 0)
        return -1;
    if (ask->placement.nranks != pin_request_nranks(ask->request))
        return pin_fail(err, PIN_UNREACHABLE, "pind placed the wrong number of ranks");
    return 0;
}

/* An older daemon would ignore the field, and grant the cores alone. */
static struct pin_field requirements(const struct pin_request *request)
{
    if (!request->memory)
        return (struct pin_field){0};
    json_object *features = json_object_new_array();
    pin_json_append(&features, pin_json_text(PIN_FEATURE_MEMORY));
    return (struct pin_field){"requires", features};
}

static json_object *make_message(const struct pin_ask *ask, const char *verb)
{
    return PIN_REQUEST(
        verb, {"key", pin_json_text(ask->key)}, {"job", pin_json_text(ask->job)},
        {"command", pin_json_text(ask->command)}, {"request", pin_request_to_json(ask->request)},
        {"ranks", numbers_to_json(ask->ranks, pin_request_nranks(ask->request))},
        {"when_full", pin_json_text(pin_when_full_names[ask->when_full])},
        {"timeout", pin_json_int(ask->timeout)}, {"paused", pin_json_bool(ask->paused)},
        {ask->turn ? "turn" : NULL, json_object_get(ask->turn)}, requirements(ask->request),
        {ask->details ? "details" : NULL, json_object_get(ask->details)},
        {"was_queued", pin_json_bool(ask->reply.fds[PIN_FD_LIFELINE] >= 0)},
        {"shape_only", pin_json_bool(ask->shape_only)}, pin_gpu_check_field(&ask->gpus),
        {"inside_job", pin_json_text(getenv("PIN_JOB"))},
        {"inside_batch", pin_json_text(ask->batch_job)},
        {"inside_rank", pin_json_text(getenv("PIN_RANK"))});
}

/* Whether asking again may help. A waiter outlasts whatever is not wrong with its request. */
static bool is_temporary(const struct pin_ask *ask, json_object *refusal, enum pin_status code)
{
    if (code == PIN_FULL) /* of one that would wait, it means that the queue has no room */
        return ask->when_full != PIN_WHEN_FULL_FAIL;
    if (code == PIN_UNREACHABLE && ask->heard)
        return true;
    bool is_queued = ask->reply.fds[PIN_FD_LIFELINE] >= 0;
    return is_queued && (code != PIN_INVALID || pin_get_bool(refusal, "temporary", NULL));
}

static int send_message(struct pin_ask *ask, json_object *message, struct pin_reply *reply,
                        struct pin_error *err)
{
    if (!ask->nonblocking)
        return pin_call(message, reply, err);
    if (!ask->starts_no_daemon)
        return pin_call_nonblocking(message, &ask->pending, reply, err);
    int result = pin_call_running_nonblocking(message, &ask->pending, reply, err);
    if (result != 0 || reply->body)
        return result;
    pin_fail(err, PIN_UNREACHABLE, "no pind is running");
    return PIN_UNANSWERED;
}

/* The old lifeline keeps the place in the queue until the new one is here. */
static int call(struct pin_ask *ask, const char *verb, struct pin_error *err)
{
    struct pin_reply reply;
    /* Of a grant that it has not used. A restarted daemon would take them for another's. */
    pin_close(&ask->reply.fds[PIN_FD_LOCKS]);
    int result = send_message(ask, make_message(ask, verb), &reply, err);
    if (!ask->delayed)
        ask->delayed_since = pin_now();
    ask->heard |= result == 0 || (result < 0 && err->code == PIN_FULL);
    ask->delayed = result == PIN_UNANSWERED ||
                   (result < 0 && ask->nonblocking && is_temporary(ask, reply.body, err->code));
    if (ask->delayed) {
        ask->again_ms = result == PIN_UNANSWERED ? UNANSWERED_AGAIN_MS : REFUSED_AGAIN_MS;
        pin_close(&ask->reply.connection);
        pin_reply_clear(&reply);
        return 0;
    }
    pin_reply_clear(&ask->reply);
    ask->reply = reply;
    return result < 0 ? -1 : read_answer(ask, err);
}

static int ask_for(struct pin_ask *ask, const char *verb, struct pin_error *err)
{
    struct pin_error fault = {0};
    if (call(ask, verb, &fault) < 0) {
        pin_ask_release(ask);
        return pin_fail(err, fault.code, "%s", fault.text);
    }
    if (ask->delayed)
        ask->delay = fault;
    else if (ask->granted && !pin_get_bool(ask->reply.body, "may_have_news", NULL))
        pin_close(&ask->reply.connection);
    return 0;
}

int pin_ask_fd(const struct pin_ask *ask)
{
    if (ask->gpus.look.child)
        return ask->gpus.look.fd;
    return ask->delayed ? ask->pending : ask->reply.connection;
}

int pin_ask_claim(struct pin_ask *ask, struct pin_error *err)
{
    return pin_gpu_check_call(ask, ask_for, "claim", err);
}

int pin_ask_preview(struct pin_ask *ask, struct pin_error *err)
{
    return pin_gpu_check_call(ask, ask_for, "preview", err);
}

json_object *pin_ask_survey(struct pin_ask *ask, struct pin_error *err)
{
    if (ask_for(ask, "survey", err) < 0 || ask->delayed)
        return NULL;
    json_object *survey = json_object_get(ask->reply.body);
    pin_ask_release(ask);
    return survey;
}

void pin_ask_started(const struct pin_ask *ask, const pid_t pids[])
{
    if (ask->reply.fds[PIN_FD_LIFELINE] >= 0)
        pin_notify(PIN_REQUEST("started", {"key", pin_json_text(ask->key)},
                               {"pids", numbers_to_json(pids, ask->placement.nranks)}));
}

int pin_ask_end(const struct pin_ask *ask)
{
    if (ask->reply.fds[PIN_FD_LIFELINE] < 0)
        return 0;
    /* A daemon that has been restarted cannot drop the locks. */
    fcntl(ask->reply.fds[PIN_FD_LOCKS], F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    struct pin_reply reply;
    int result = pin_call(PIN_REQUEST("end", {"key", pin_json_text(ask->key)}), &reply, NULL);
    if (result == 0)
        result = pin_get_bool(reply.body, "has_nested", NULL);
    pin_reply_clear(&reply);
    return result;
}

void pin_ask_release(struct pin_ask *ask)
{
    pin_reply_clear(&ask->reply);
    pin_placement_clear(&ask->placement);
    pin_close(&ask->pending);
    pin_gpu_check_clear(&ask->gpus);
    ask->granted = ask->delayed = false;
    ask->reason = "";
    pin_random_token(ask->key, sizeof ask->key);
}
