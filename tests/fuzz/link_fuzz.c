/* Part 0 has a frame a line: its type as in `readers`, a space and its body, in which '|' stands
 * for NUL. Part 1 is bytes that follow them. They arrive in two pieces, and each frame's body goes
 * to what reads it in the agent or the head. If there is a part 2, it is what a login script prints
 * before and after the frames, which are then in packets. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/agent/setup/part.h"
#include "launcher/agent/wireup/pmi/mapping.h"
#include "launcher/head/collective.h"
#include "launcher/head/names.h"
#include "launcher/head/remarks.h"
#include "launcher/head/spawn.h"
#include "launcher/job/task.h"
#include "launcher/wire/packets.h"
#include "tests/fuzz/fuzz.h"

#define MARK "mark-of-link"

static struct state {
    struct event_base *base;
    struct uplink up;
    struct tree *tree;
    struct jobspec jobspec;
    struct collectives collectives;
    struct names names;
} state;

static const struct world_trees world_trees = {&state.tree, 1};

static void read_setup(const struct frame *frame)
{
    struct pin_error err;
    if (state.tree)
        return;
    job_clear(&state.jobspec.job);
    if (jobspec_from_json(&state.jobspec, pin_get(frame->json, "brief"), &err) == 0)
        state.tree = tree_continue(state.base, frame->json, state.up.link);
    state.jobspec.job.no_tuning = true; /* it would look at this machine */
}

static void read_part(const struct frame *frame)
{
    struct part part;
    if (!state.tree)
        return;
    part_init(&part, &state.jobspec, frame->json, frame->length % 2, &state.up);
    part_clear(&part);
}

static void read_layout(const struct frame *frame)
{
    struct pin_error err;
    struct layout layout;
    if (layout_from_json(&layout, frame->json, &err) == 0) {
        assert(layout_run_of(&layout, layout.size - 1)->node_id < layout.names.count);
        free(mapping_spell_out(&layout));
        free(mapping_of_pattern(&layout));
    }
    layout_clear(&layout);
}

static void read_task(const struct frame *frame)
{
    const struct job *job = &state.jobspec.job;
    struct task task = {1, xstrdup(pin_get_text(frame->json, "value", NULL))};
    for (size_t i = 0; state.tree && i < job->nsegments; i++) {
        struct segment segment = task_segment(&task, &job->segments[i], state.jobspec.directory);
        struct strings env = {0};
        task_export(&task, &segment.settings, &env);
        strings_clear(&env);
        task_segment_clear(&segment);
    }
    task_clear(&task);
}

static void read_outcome(const struct frame *frame)
{
    assert(outcome_from_json(frame->json).status <= UINT8_MAX);
}

static void read_placement(const struct frame *frame)
{
    struct pin_placement placement;
    pin_placement_from_json(&placement, frame->json, NULL);
    pin_placement_clear(&placement);
}

static void read_usage(const struct frame *frame)
{
    struct usage ranks[] = {usage_from_json(NULL), usage_from_json(NULL),
                            usage_from_json(frame->json)};
    struct remarks remarks = remarks_make(ranks, PIN_COUNT(ranks));
    remarks_clear(&remarks);
    for (size_t i = 0; i < PIN_COUNT(ranks); i++)
        usage_clear(&ranks[i]);
}

static void read_collect(const struct frame *frame)
{
    if (frame->host < 2) /* the tree passes up only the frames of its own hosts */
        collectives_join(&state.collectives, &world_trees, &(struct plan){.nparts = 2}, frame,
                         NULL);
}

static void read_question(const struct frame *frame)
{
    const struct requester requester = {&world_trees, 0, frame->host, frame->arg};
    const char *verb = pin_get_text(frame->json, "verb", NULL);
    if (strcmp(verb, "publish") == 0) {
        names_publish(&state.names, &requester, frame->json, NULL);
    } else if (strcmp(verb, "lookup") == 0) {
        names_lookup(&state.names, &requester, frame->json);
    } else if (strcmp(verb, "unpublish") == 0) {
        names_unpublish(&state.names, &requester, frame->json);
    } else {
        struct pin_error err;
        struct job job;
        spawn_describe_job(&job, frame->json, &(struct segment){0}, &state.jobspec.job, &err);
        job_clear(&job);
    }
}

static const struct {
    const char *name;
    void (*read)(const struct frame *);
} readers[FRAME_TYPES] = {
    [FRAME_SETUP] = {"setup", read_setup},        [FRAME_PART] = {"share", read_part},
    [FRAME_LAUNCH] = {"launch", read_layout},     [FRAME_TASK] = {"task", read_task},
    [FRAME_TASK_ENDED] = {"ended", read_outcome}, [FRAME_GRANTED] = {"granted", read_placement},
    [FRAME_USED] = {"used", read_usage},          [FRAME_COLLECT] = {"collect", read_collect},
    [FRAME_REQUEST] = {"ask", read_question},
};

static void read_frame(void *context, const struct frame *frame)
{
    (void)context;
    if (readers[frame->type].read)
        readers[frame->type].read(frame);
}

static void on_frame(void *context, const struct frame *frame)
{
    world_trees_send(&world_trees, 0, frame);
    frame_dispatch(frame, read_frame, context);
}

static void on_broken(void *context, const char *why)
{
    (void)context, (void)why;
    event_base_loopbreak(state.base);
}

static struct evbuffer *encode_input(void)
{
    struct evbuffer *bytes = must(evbuffer_new());
    uint32_t count = 0;
    for (char *rest = parts[0].text, *line; (line = strsep(&rest, "\n")); count++) {
        const char *name = strsep(&line, " ");
        struct frame frame = {FRAME_PING, count % 2, 2, line ?: "", strlen(line ?: ""), NULL};
        for (enum frame_type type = 0; type < FRAME_TYPES; type++) {
            if (readers[type].name && strcmp(name, readers[type].name) == 0)
                frame.type = type;
        }
        for (char *bar = line; bar && (bar = strchr(bar, '|'));)
            *bar++ = '\0';
        link_encode(bytes, &frame);
    }
    evbuffer_add(bytes, parts[1].text, parts[1].length);
    return bytes;
}

static void pack_amid_noise(struct evbuffer *bytes, const int ends[2])
{
    struct packets *packets = packets_create(MARK);
    packets_write(packets, bytes, ends[1]);
    packets_destroy(packets);
    evbuffer_drain(bytes, SIZE_MAX);
    evbuffer_add(bytes, parts[2].text, parts[2].length);
    while (buffer_read(bytes, ends[0]) > 0)
        continue;
    evbuffer_add(bytes, parts[2].text, parts[2].length);
}

void fuzz(void)
{
    static const struct link_calls calls = {on_frame, on_broken};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        die("cannot make a link");
    struct evbuffer *bytes = encode_input(), *early = must(evbuffer_new());
    if (parts[2].length > 0)
        pack_amid_noise(bytes, ends);
    evbuffer_remove_buffer(bytes, early, evbuffer_get_length(bytes) / 2);
    state = (struct state){.base = state.base ?: must(event_base_new()), .up.name = (char *)"a"};
    state.up.link = link_create(state.base, ends[0], ends[0], early, &calls, NULL);
    if (parts[2].length > 0)
        link_use_packets(state.up.link, MARK);
    event_base_loop(state.base, EVLOOP_ONCE);
    if (!event_base_got_break(state.base)) {
        evbuffer_write(bytes, ends[1]);
        shutdown(ends[1], SHUT_WR);
        event_base_dispatch(state.base);
    }
    tree_destroy(state.tree);
    link_destroy(state.up.link);
    close(ends[1]);
    job_clear(&state.jobspec.job);
    assert(state.collectives.under_way || state.collectives.bytes == 0);
    assert(state.names.bytes == 0 || json_object_object_length(state.names.published) > 0);
    collectives_clear(&state.collectives);
    names_clear(&state.names);
    evbuffer_free(bytes);
    evbuffer_free(early);
}
