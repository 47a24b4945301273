/* The mode of `pinctl status --hosts`: it runs nothing, and prints each host's status as JSON. */

#include <stdio.h>

#include "launcher/head/head.h"

struct status {
    struct world *world;
};

static void start(void *self, struct world *world)
{
    ((struct status *)self)->world = world;
    discovery_ask_all(&world->discovery, FRAME_GET_STATUS);
}

static void receive(void *self, const struct frame *frame)
{
    struct world *world = ((struct status *)self)->world;
    if (frame->type == FRAME_STATUS || frame->type == FRAME_LOST)
        discovery_receive(&world->discovery, frame);
    else
        world_take_message(world, frame);
    if (world->discovery.nunanswered == 0)
        ending_complete(world->ending);
}

static int finish(void *self, int status)
{
    const struct world *world = ((struct status *)self)->world;
    if (status != 0)
        return status;
    json_object *hosts = json_object_new_array();
    for (size_t host = 0; host < world->job->hosts.count; host++) {
        const struct known_host *known = &world->discovery.hosts[host];
        if (known->answer)
            pin_json_append(&hosts, json_object_get(known->answer));
        else if (known->lost)
            pin_json_append(&hosts,
                            PIN_OBJECT({"host", pin_json_text(world->job->hosts.items[host])},
                                       {"error", pin_json_text(known->lost)}));
    }
    json_object *all = PIN_OBJECT({"version", pin_json_int(1)}, {"hosts", hosts});
    puts(must((char *)pin_json_line(all)));
    json_object_put(all);
    return 0;
}

int mode_status_run(struct job *job)
{
    static const struct mode mode = {start, receive, NULL, finish};
    return head_run(job, &mode, &(struct status){0});
}
