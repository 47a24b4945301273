#include "launcher/agent/watch/gpu_load.h"

#include "launcher/util/proctree.h"

enum { MIN_INTERVAL_MS = 2000, MAX_INTERVAL_MS = 60000, TIMEOUT_MS = 15000 };

static json_object *addresses_of(const struct gpu_load *load)
{
    return pin_get(load->cores->ask.reply.body, "gpu_addresses");
}

static void take_result(struct gpu_load *load)
{
    json_object *result = load->look.result;
    int64_t percent = -1;
    for (size_t i = 0; i < pin_get_length(result, "gpus", NULL); i++) {
        json_object *card = pin_get_item(result, "gpus", i);
        if (pin_get(card, "busy_percent") &&
            pin_json_lists(addresses_of(load), pin_get_text(card, "address", NULL)))
            percent = MAX(percent, 0) + pin_get_int(card, "busy_percent", 100, NULL);
    }
    load->percent = percent < 0 ? load->percent : percent;
}

static void go_on(void *context);

/* When `fd`, which may be -1, turns readable, or after a time. */
static void go_on_later(struct gpu_load *load, int fd, int64_t milliseconds)
{
    load->next = watch_once(load->cores->base, fd, fd < 0 ? 0 : EV_READ, go_on, load);
    timer_start(load->next, milliseconds);
}

static void go_on(void *context)
{
    struct gpu_load *load = context;
    struct pin_gpu_look *look = &load->look;
    event_drop(&load->next);
    proctree_drop_helper(look->child);
    if ((!look->child && pin_gpu_look_start(look, TIMEOUT_MS, NULL) < 0) ||
        pin_gpu_look_continue(look, false, NULL) < 0)
        pin_gpu_look_clear(look);
    proctree_add_helper(look->child);
    if (look->child) {
        go_on_later(load, look->fd, MAX(look->deadline - pin_now(), 1));
        return;
    }
    take_result(load);
    int64_t age = pin_now() - load->began;
    go_on_later(load, -1, MIN(MAX(age / 4, MIN_INTERVAL_MS), MAX_INTERVAL_MS));
}

void gpu_load_start(struct gpu_load *load, const struct cores *cores)
{
    *load = (struct gpu_load){.percent = -1, .cores = cores, .began = pin_now()};
    if (addresses_of(load))
        go_on_later(load, -1, MIN_INTERVAL_MS);
}

void gpu_load_stop(struct gpu_load *load)
{
    event_drop(&load->next);
    proctree_drop_helper(load->look.child);
    pin_gpu_look_clear(&load->look);
}
