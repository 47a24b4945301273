#include "pinctl/hooks/reservation.h"

#include <pwd.h>

#include "libpin/client/client.h"
#include "pinctl/args.h"

void reservation_clear(struct reservation *wanted)
{
    hwloc_bitmap_free(wanted->cpus);
    json_object_put(wanted->alive);
    *wanted = (struct reservation){0};
}

static json_object *call(json_object *request, struct pin_error *err)
{
    struct pin_reply reply;
    json_object *body = NULL;
    if (pin_call_system(request, &reply, err) == 0 && !(body = json_object_get(reply.body)))
        pin_fail(err, PIN_UNREACHABLE,
                 "no system daemon runs; root starts it with 'pind --system'");
    pin_reply_clear(&reply);
    return body;
}

json_object *reservation_make(const struct reservation *wanted, struct pin_error *err)
{
    const struct passwd *account = getpwnam(wanted->user);
    int64_t uid = account ? account->pw_uid : ctl_number(wanted->user, UINT32_MAX - 1);
    if (uid < 0) {
        pin_fail(err, PIN_INVALID, "this host has no user '%s'; give a name or a uid",
                 wanted->user);
        return NULL;
    }
    json_object *request =
        PIN_REQUEST("reserve", {"job", pin_json_text(wanted->job)}, {"for_uid", pin_json_int(uid)},
                    {"adopted", pin_json_bool(wanted->adopted)},
                    {"exclusive", pin_json_bool(wanted->exclusive)},
                    {"keeps_size", pin_json_bool(wanted->keeps_size)});
    if (wanted->cpus)
        pin_json_put(&request, "cpus", pin_json_set(wanted->cpus));
    else
        pin_json_put(&request, "slots", pin_json_int(wanted->slots));
    if (wanted->alive) {
        pin_json_put(&request, "alive", json_object_get(wanted->alive));
        pin_json_put(&request, "alive_at", pin_json_int(wanted->alive_at));
    }
    return call(request, err);
}

json_object *reservation_enter(const char *job, struct entrant entrant, struct pin_error *err)
{
    return call(PIN_REQUEST("enter", {"job", pin_json_text(job)},
                            {"pid", pin_json_int(entrant.pid)},
                            {"as_user", pin_json_bool(entrant.attached)},
                            {"unbound", pin_json_bool(entrant.unbound)}),
                err);
}

json_object *reservation_release(const char *job, struct pin_error *err)
{
    return call(PIN_REQUEST("release", {"job", pin_json_text(job)}), err);
}

json_object *reservation_status(struct pin_error *err)
{
    return call(PIN_REQUEST("status", {0}), err);
}
