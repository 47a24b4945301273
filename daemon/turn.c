#include "daemon/turn.h"

void turn_read(struct turn *turn, json_object *json, struct pin_error *err)
{
    turn->timeout = pin_get_int(json, "timeout", INT64_MAX / 4, err);
    turn->paused = pin_get_bool(json, "paused", err);
}

bool turn_update(struct turn *turn, json_object *message)
{
    bool was_paused = turn->paused;
    turn->paused = pin_get_bool(message, "paused", NULL);
    return turn->paused != was_paused;
}

void turn_put(const struct turn *turn, json_object **record)
{
    pin_json_put(record, "timeout", pin_json_int(turn->timeout));
    pin_json_put(record, "paused", pin_json_bool(turn->paused));
}
