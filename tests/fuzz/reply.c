#include <stdio.h>

#include "libpin/client/ask.h"
#include "pinctl/display/display.h"
#include "tests/fuzz/stand_ins.h"

void fuzz_reply(json_object *reply)
{
    struct pin_request request = {.groups = &(struct pin_group){.nranks = 2}, .ngroups = 1};
    struct screen screen = {.out = stdout, .width = 80, .colour = true};
    struct pin_ask ask;
    pin_ask_init(&ask);
    ask.request = &request;
    stand_ins.reply = reply;
    pin_ask_claim(&ask, &(struct pin_error){0});
    pin_ask_release(&ask);
    if (pin_get(reply, "cores")) {
        display_host(&screen, reply, &(struct pin_error){0});
        display_metrics(reply, &(struct pin_error){0});
    }
    if (pin_get(reply, "hosts"))
        display_hosts(&screen, reply, &(struct pin_error){0});
    json_object_put(reply);
}
