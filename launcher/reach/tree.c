#include "launcher/reach/tree.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/job/job.h"
#include "launcher/reach/callback.h"
#include "launcher/reach/heartbeat.h"
#include "launcher/reach/starter.h"

enum { LOGOUT_MS = 2000 };

/* One agent that this process started, and the hosts that are reached through it. */
struct branch {
    struct tree *tree;
    struct tree_host *hosts; /* the agent's own comes first */
    struct strings names;    /* owns theirs */
    struct attempt *attempt; /* NULL on this machine */
    struct link *link;
    struct evbuffer *queued; /* frames for a link that is not there yet, or NULL */
};

struct tree {
    struct event_base *base;
    struct tree_settings settings;
    struct starters *starters;
    struct heartbeat heartbeat;
    void (*deliver)(void *, const struct frame *);
    void *context;
    struct branch **branches;
    size_t nbranches;
    struct branch **route; /* by host */
    bool has_own_agent;
};

static json_object *setup_for(const struct branch *branch, const char *address)
{
    const struct tree_settings *settings = &branch->tree->settings;
    struct port_range ports = starters_ports(branch->tree->starters);
    json_object *indexes = json_object_new_array();
    for (size_t i = 0; i < branch->names.count; i++)
        pin_json_append(&indexes, pin_json_int(branch->hosts[i].index));
    return must(PIN_OBJECT(
        {"hosts", indexes}, {"names", strings_to_json(&branch->names)},
        {"shell", strings_to_json(&settings->start.command)},
        {"agent", pin_json_text(settings->start.agent)},
        {"inviter", pin_json_text(starters_inviter(branch->tree->starters) ?: "")},
        {"address", pin_json_text(address ?: branch->hosts[0].name)},
        {"first_port", pin_json_int(ports.first)}, {"last_port", pin_json_int(ports.last)},
        {"connect_timeout", pin_json_int(settings->start.connect_timeout)},
        {"link_timeout", pin_json_int(branch->attempt ? settings->link_timeout : 0)},
        {"fanout", pin_json_int(settings->fanout)}, {"nhosts", pin_json_int(settings->nhosts)},
        {"echoes", pin_json_bool(!settings->is_relay || settings->echoes)},
        {"brief", json_object_get(settings->jobspec)}));
}

/* Calls `handle` with a frame as it would come from a link. Takes over `json`. */
static void make_frame(enum frame_type type, uint32_t host, json_object *json,
                       void (*handle)(void *, const struct frame *), void *context)
{
    const char *body = must((char *)pin_json_line(must(json)));
    handle(context, &(struct frame){type, host, .body = body, .length = strlen(body)});
    json_object_put(json);
}

static void report_lost(struct branch *branch, size_t which, const char *why)
{
    make_frame(FRAME_LOST, branch->hosts[which].index, PIN_OBJECT({"text", pin_json_text(why)}),
               branch->tree->deliver, branch->tree->context);
}

/* In the head. */
static void take_invitation(void *context, const struct frame *frame)
{
    const struct branch *branch = context;
    const struct tree_host *host = branch->hosts;
    const char *address = pin_get_text(frame->json, "address", NULL);
    while (host->index != frame->host)
        host++;
    starters_invite(branch->tree->starters,
                    &(struct invitation){host->index, host->name, *address ? address : NULL,
                                         pin_get_text(frame->json, "ticket", NULL)});
}

/* In the process that sent the invitation. */
static void take_refusal(void *context, const struct frame *frame)
{
    const struct branch *branch = context;
    attempt_refuse(branch->attempt, pin_get_text(frame->json, "text", NULL),
                   pin_get_bool(frame->json, "try_shell", NULL));
}

bool tree_is_echo(const struct frame *frame)
{
    return frame->type == FRAME_SIGNAL && frame->arg == 0;
}

static void on_received(void *context, const struct frame *frame)
{
    struct branch *branch = context;
    struct tree *tree = branch->tree;
    if (frame->type == FRAME_DONE)
        attempt_read_errors(branch->attempt);
    if (frame->host >= tree->settings.nhosts || tree->route[frame->host] != branch)
        return;
    if (tree_is_echo(frame) && !tree->settings.is_relay)
        tree_send(tree, frame);
    else if (frame->type == FRAME_INVITE && !tree->settings.is_relay)
        frame_dispatch(frame, take_invitation, branch);
    else
        tree->deliver(tree->context, frame);
}

static void disconnect(struct branch *branch)
{
    link_destroy(branch->link);
    branch->link = NULL;
    if (branch->queued)
        evbuffer_free(branch->queued);
    branch->queued = NULL;
}

static void disconnect_and_kill(struct branch *branch)
{
    disconnect(branch);
    attempt_end(branch->attempt, HOST_IS_LOST);
    branch->attempt = NULL;
}

static void on_broken(void *context, const char *why)
{
    struct branch *branch = context;
    attempt_read_errors(branch->attempt);
    char *text = branch->attempt ? xformat("lost the host: %s", why)
                                 : xstrdup("the agent that ran its ranks was killed");
    char *through = xformat("lost %s, through which it was reached", branch->hosts[0].name);
    disconnect_and_kill(branch);
    for (size_t i = 0; i < branch->names.count; i++)
        report_lost(branch, i, i == 0 ? text : through);
    free(text);
    free(through);
}

static void on_connected(void *context, int fd, struct evbuffer *early, const char *mark)
{
    static const struct link_calls calls = {on_received, on_broken};
    struct branch *branch = context;
    struct tree *tree = branch->tree;
    branch->link = link_create(tree->base, fd, fd, early, &calls, branch);
    if (mark)
        link_use_packets(branch->link, mark);
    if (mark && !tree->settings.is_relay)
        heartbeat_add(&tree->heartbeat, fd);
    if (branch->attempt)
        link_watch_agent(branch->link, tree->settings.start.connect_timeout,
                         tree->settings.link_timeout);
    char *address = callback_address_of(fd, true);
    link_send(branch->link,
              &(struct frame){.type = FRAME_SETUP, .json = setup_for(branch, address)});
    free(address);
    link_send_encoded(branch->link, branch->queued);
    evbuffer_free(branch->queued);
    branch->queued = NULL;
}

static void start_branches(struct tree *tree, const struct tree_host hosts[], size_t count);

static void on_failed(void *context, const char *why)
{
    struct branch *branch = context;
    struct tree *tree = branch->tree;
    /* The hosts behind it may be fine, and pinctl status --hosts must still ask them. An agent
     * ignores the frames that are for hosts outside its branch. */
    size_t first = tree->nbranches;
    start_branches(tree, branch->hosts + 1, branch->names.count - 1);
    for (size_t i = first; i < tree->nbranches; i++)
        evbuffer_add(tree->branches[i]->queued, buffer_bytes(branch->queued),
                     evbuffer_get_length(branch->queued));
    disconnect_and_kill(branch);
    report_lost(branch, 0, why);
}

static void on_printed(void *context, const char *bytes, size_t length)
{
    struct branch *branch = context;
    on_received(branch, &(struct frame){FRAME_SHELL_STDERR, branch->hosts[0].index, 0, bytes,
                                        length, NULL});
}

static void on_invite(void *context, const char *ticket)
{
    struct branch *branch = context;
    const char *address = branch->tree->settings.start.address;
    make_frame(
        FRAME_INVITE, branch->hosts[0].index,
        PIN_OBJECT({"address", pin_json_text(address ?: "")}, {"ticket", pin_json_text(ticket)}),
        on_received, branch);
}

static void send_down(void *tree, const struct frame *frame)
{
    tree_send(tree, frame);
}

static void on_refused(void *tree, uint32_t host, const char *why, bool try_shell)
{
    make_frame(FRAME_NO_INVITEE, host,
               PIN_OBJECT({"text", pin_json_text(why)}, {"try_shell", pin_json_bool(try_shell)}),
               send_down, tree);
}

static void on_step_printed(void *context, uint32_t host, const char *bytes, size_t length)
{
    const struct tree *tree = context;
    tree->deliver(tree->context, &(struct frame){FRAME_SHELL_STDERR, host, 0, bytes, length, NULL});
}

static struct branch *add_branch(struct tree *tree, const struct tree_host hosts[], size_t count)
{
    struct branch *branch = xcalloc(1, sizeof *branch);
    branch->tree = tree;
    branch->hosts = xcalloc(count, sizeof *hosts);
    branch->queued = must(evbuffer_new());
    for (size_t i = 0; i < count; i++) {
        strings_add(&branch->names, hosts[i].name);
        branch->hosts[i] = (struct tree_host){hosts[i].index, branch->names.items[i]};
        tree->route[hosts[i].index] = branch;
    }
    tree->branches = xgrow(tree->branches, tree->nbranches, sizeof *tree->branches);
    return tree->branches[tree->nbranches++] = branch;
}

static void start_branch(struct tree *tree, const struct tree_host hosts[], size_t count)
{
    static const struct start_calls calls = {on_connected, on_failed, on_printed, on_invite};
    struct branch *branch = add_branch(tree, hosts, count);
    branch->attempt = attempt_begin(tree->starters, hosts[0].name, &calls, branch);
}

static void start_branches(struct tree *tree, const struct tree_host hosts[], size_t count)
{
    size_t nbranches = MIN(count, tree->settings.fanout);
    for (size_t i = 0; i < nbranches; i++) {
        size_t first = i * count / nbranches, end = (i + 1) * count / nbranches;
        start_branch(tree, hosts + first, end - first);
    }
}

void tree_start(struct tree *tree, const struct tree_host hosts[], size_t count)
{
    struct strings names = {0};
    for (size_t i = 0; i < count; i++)
        strings_add(&names, hosts[i].name);
    starters_expect(tree->starters, &names, tree->has_own_agent);
    strings_clear(&names);
    start_branches(tree, hosts, count);
}

const struct strings *tree_step_variables(const struct tree *tree)
{
    return starters_variables(tree->starters);
}

void tree_adopt(struct tree *tree, struct tree_host host, int socket)
{
    tree->has_own_agent = true;
    on_connected(add_branch(tree, &host, 1), socket, NULL, NULL);
}

struct tree *tree_create(struct event_base *base, struct tree_settings *settings,
                         void (*deliver)(void *, const struct frame *), void *context)
{
    struct tree *tree = xcalloc(1, sizeof *tree);
    *tree = (struct tree){.base = base,
                          .settings = *settings,
                          .heartbeat.interval = link_ping_interval(settings->link_timeout),
                          .deliver = deliver,
                          .context = context,
                          .route = xcalloc(settings->nhosts, sizeof *tree->route)};
    tree->starters = starters_create(base, &tree->settings.start,
                                     (struct invitation_calls){on_refused, on_step_printed, tree});
    return tree;
}

static void send_up(void *up, const struct frame *frame)
{
    link_send(up, frame);
}

struct tree *tree_continue(struct event_base *base, json_object *setup, struct link *up)
{
    struct tree_settings settings = {
        .start = {.inviter = xstrdup_unless_empty(pin_get_text(setup, "inviter", NULL)),
                  .address = xstrdup(pin_get_text(setup, "address", NULL)),
                  .ports = {(uint16_t)pin_get_int(setup, "first_port", UINT16_MAX, NULL),
                            (uint16_t)pin_get_int(setup, "last_port", UINT16_MAX, NULL)},
                  .command = strings_from_json(setup, "shell"),
                  .agent = xstrdup(pin_get_text(setup, "agent", NULL)),
                  .connect_timeout = pin_get_int(setup, "connect_timeout", JOB_MAX_TIME, NULL)},
        .link_timeout = pin_get_int(setup, "link_timeout", JOB_MAX_TIME, NULL),
        .fanout = (size_t)pin_get_int(setup, "fanout", INT32_MAX, NULL),
        .is_relay = true,
        .echoes = pin_get_bool(setup, "echoes", NULL),
        .nhosts = (size_t)pin_get_int(setup, "nhosts", JOB_MAX_HOSTS, NULL),
        .jobspec = json_object_get(pin_get(setup, "brief"))};
    struct tree *tree = tree_create(base, &settings, send_up, up);
    if (settings.link_timeout > 0)
        link_watch_host(up, settings.link_timeout);

    struct strings names = strings_from_json(setup, "names");
    struct tree_host *below = xcalloc(names.count, sizeof *below);
    size_t count = 0;
    for (size_t i = 1; i < names.count; i++) {
        uint32_t index = (uint32_t)json_object_get_int(pin_get_item(setup, "hosts", i));
        if (index < settings.nhosts)
            below[count++] = (struct tree_host){index, names.items[i]};
    }
    tree_start(tree, below, count);
    free(below);
    strings_clear(&names);
    return tree;
}

/* The branches share one copy, which can hold every rank's addresses. */
static void send_to_all(struct tree *tree, const struct frame *frame)
{
    struct evbuffer *encoded = must(evbuffer_new()), *reference = must(evbuffer_new());
    link_encode(encoded, frame);
    for (size_t i = 0; i < tree->nbranches; i++) {
        struct branch *branch = tree->branches[i];
        if (!branch->link && !branch->queued)
            continue;
        if (evbuffer_add_buffer_reference(branch->queued ?: reference, encoded) < 0)
            must(NULL);
        if (branch->link)
            link_send_encoded(branch->link, reference);
    }
    evbuffer_free(reference);
    evbuffer_free(encoded);
}

void tree_send(struct tree *tree, const struct frame *frame)
{
    struct branch *branch = frame->host < tree->settings.nhosts ? tree->route[frame->host] : NULL;
    if (frame->host == ALL_HOSTS)
        send_to_all(tree, frame);
    else if (branch && frame->type == FRAME_NO_INVITEE && frame->host == branch->hosts[0].index)
        frame_dispatch(frame, take_refusal, branch);
    else if (branch && branch->link)
        link_send(branch->link, frame);
    else if (branch && branch->queued)
        link_encode(branch->queued, frame);
    else
        json_object_put(frame->json);
}

void tree_flush(struct tree *tree)
{
    for (size_t i = 0; i < tree->nbranches; i++) {
        if (tree->branches[i]->link)
            link_flush(tree->branches[i]->link);
    }
}

bool tree_has_process(const struct tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->nbranches; i++) {
        if (attempt_has_process(tree->branches[i]->attempt, pid))
            return true;
    }
    return pid == tree->heartbeat.pid || starters_have_process(tree->starters, pid);
}

void tree_dismiss(struct tree *tree)
{
    for (size_t i = 0; i < tree->nbranches; i++)
        attempt_terminate(tree->branches[i]->attempt);
}

void tree_destroy(struct tree *tree)
{
    if (!tree)
        return;
    heartbeat_stop(&tree->heartbeat);
    for (size_t i = 0; i < tree->nbranches; i++)
        disconnect(tree->branches[i]);
    int64_t deadline = pin_now() + LOGOUT_MS;
    for (size_t i = 0; i < tree->nbranches; i++) {
        struct branch *branch = tree->branches[i];
        attempt_end(branch->attempt, deadline);
        strings_clear(&branch->names);
        free(branch->hosts);
        free(branch);
    }
    starters_destroy(tree->starters, deadline);
    free(tree->settings.start.inviter);
    free(tree->settings.start.address);
    strings_clear(&tree->settings.start.command);
    free(tree->settings.start.agent);
    json_object_put(tree->settings.jobspec);
    free(tree->branches);
    free(tree->route);
    free(tree);
}
