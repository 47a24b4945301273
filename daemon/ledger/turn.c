#include "daemon/ledger/turn.h"

#define MOST (INT64_MAX / 4) /* so that sums fit */

void turn_set_stopped(struct turn *turn, bool stopped)
{
    turn->stopped = stopped;
    turn->paused = turn->suspended || turn->standby || stopped || turn->advice.held;
}

void turn_set_held(struct turn *turn, bool held)
{
    turn->advice.held = held;
    turn_set_stopped(turn, turn->stopped);
}

static void read_launchers_fields(struct turn *turn, json_object *json, struct pin_error *err)
{
    json_object *more = pin_get(json, "turn");
    turn->suspended = pin_get_bool(json, "paused", err);
    turn->timeout = pin_get_int(json, "timeout", MOST, err);
    turn->kill_after = pin_get_int(more, "kill_after", MOST, err);
    turn->standby = pin_get_bool(more, "standby", err);
    turn->spans_hosts = pin_get_bool(more, "spans_hosts", err);
    turn->obstructed_elsewhere = pin_get_bool(more, "obstructed", err);
    turn->overdue_elsewhere = pin_get_int(more, "overdue", MOST, err);
    turn->detached = pin_get_int(more, "detached", MOST, err);
    turn->promoted = pin_get_int(more, "promoted", MOST, err);
    turn_set_stopped(turn, false);
}

void turn_read(struct turn *turn, json_object *json, struct pin_error *err)
{
    read_launchers_fields(turn, json, err);
    turn->passes = turn->stored_passes = pin_get_int(json, "passes", MOST, err);
    turn->was_queued = pin_get_bool(json, "was_queued", err);
    turn->promoted_before = pin_get_int(json, "promoted_before", MOST, err);
    turn->kept_ms = pin_get_int(json, "kept_ms", MOST, err);
    turn->advice.overdue = pin_get_int(json, "overdue", MOST, err);
}

bool turn_update(struct turn *turn, json_object *message)
{
    struct turn old = *turn;
    read_launchers_fields(turn, message, NULL);
    return turn->paused != old.paused || turn->standby != old.standby ||
           turn->suspended != old.suspended || turn->promoted != old.promoted ||
           turn->obstructed_elsewhere != old.obstructed_elsewhere ||
           turn->overdue_elsewhere != old.overdue_elsewhere;
}

void turn_put(const struct turn *turn, json_object **record)
{
    pin_json_put(record, "timeout", pin_json_int(turn->timeout));
    pin_json_put(record, "paused", pin_json_bool(turn->suspended));
    pin_json_put(record, "turn",
                 PIN_OBJECT({"kill_after", pin_json_int(turn->kill_after)},
                            {"standby", pin_json_bool(turn->standby)},
                            {"spans_hosts", pin_json_bool(turn->spans_hosts)},
                            {"obstructed", pin_json_bool(turn->obstructed_elsewhere)},
                            {"overdue", pin_json_int(turn->overdue_elsewhere)},
                            {"detached", pin_json_int(turn->detached)},
                            {"promoted", pin_json_int(turn->promoted)}));
    pin_json_put(record, "promoted_before", pin_json_int(turn->promoted_before));
    pin_json_put(record, "passes", pin_json_int(turn->passes));
    pin_json_put(record, "kept_ms", pin_json_int(turn->kept_ms));
    pin_json_put(record, "overdue", pin_json_int(turn->advice.overdue));
}

json_object *turn_advice(const struct turn *turn)
{
    const struct advice *advice = &turn->advice;
    return PIN_OBJECT(
        {"overdue", pin_json_int(advice->overdue)},
        {"obstructed", pin_json_bool(advice->obstructed || advice->held)},
        {"held", pin_json_bool(advice->held)}, {"passed", pin_json_bool(advice->passed)},
        {"ready", pin_json_bool(advice->ready)}, {"ahead", pin_json_int(turn->ahead)});
}

bool turn_has_new_advice(const struct turn *turn)
{
    const struct advice *new = &turn->advice, *old = &turn->published;
    return new->overdue != old->overdue || new->obstructed != old->obstructed ||
           new->passed != old->passed || new->ready != old->ready || new->held != old->held;
}

bool turn_is_protected(const struct turn *turn)
{
    return !turn->suspended && !turn->stopped && !turn->advice.obstructed && !turn->advice.held &&
           !turn->obstructed_elsewhere;
}
