/* The mode of pinctl's --hosts. It starts no ranks: each agent runs the job's command with its own
 * pinctl. It prints a JSON array of {host, error} or {host, result}, with a FRAME_STATUS. */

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
        if (!known->answer && !known->lost)
            continue; /* another name of this host */
        json_object *result = PIN_OBJECT({"host", pin_json_text(world->job->hosts.items[host])});
        if (known->answer)
            pin_json_put(&result, "result", json_object_get(known->answer));
        else
            pin_json_put(&result, "error", pin_json_text(known->lost));
        pin_json_append(&hosts, result);
    }
    puts(must((char *)pin_json_line(hosts)));
    json_object_put(hosts);
    return 0;
}

int mode_status_run(struct job *job)
{
    static const struct mode mode = {start, receive, NULL, finish, NULL};
    return head_run(job, &mode, &(struct status){0});
}
