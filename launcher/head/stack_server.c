#include "launcher/head/stack_server.h"

#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/client/head_socket.h"
#include "libpin/client/proto.h"

enum {
    MAX_REQUEST = 4096,
    CALLER_SECONDS = 5,  /* to send its request, or to take more of the reply */
    PATIENCE_MS = 40000, /* longer than an agent's, which can say what is wrong */
    PAUSE_MS = 10,       /* after a refusal, so that strangers cannot keep the head busy */
};

static void listen_again(void *context)
{
    event_add(((struct stack_server *)context)->listener, NULL);
}

static void hang_up(struct bufferevent *caller, void *context)
{
    struct stack_server *server = context;
    bufferevent_free(caller);
    server->caller = NULL;
    listen_again(server);
}

static void on_trouble(struct bufferevent *caller, short what, void *server)
{
    (void)what;
    hang_up(caller, server);
}

/* Takes over the message. */
static void reply(struct stack_server *server, json_object *message)
{
    const char *line = must((void *)pin_json_line(message));
    bufferevent_write(server->caller, line, strlen(line));
    json_object_put(message);
}

static void on_stacks(void *server, const char *text, bool is_complete)
{
    reply(server, pin_message(PIN_OBJECT({"text", pin_json_text(text)},
                                         {"complete", pin_json_bool(is_complete)})));
}

static void on_request(struct bufferevent *caller, void *context)
{
    struct stack_server *server = context;
    size_t length;
    char *line = evbuffer_readln(bufferevent_get_input(caller), &length, EVBUFFER_EOL_LF);
    if (!line && evbuffer_get_length(bufferevent_get_input(caller)) >= MAX_REQUEST)
        hang_up(caller, server);
    if (!line)
        return;
    bufferevent_disable(caller, EV_READ); /* so nothing hangs up while the hosts are asked */
    struct pin_error err;
    json_object *request = pin_json_parse(line, length, &err);
    if (!request || pin_message_check(request, &err) < 0) {
        reply(server, pin_error_to_json(&err));
    } else if (strcmp(pin_get_text(request, "verb", NULL), "stacks") != 0) {
        pin_fail(&err, PIN_INVALID, "its pinrun is too old for that; use the pinctl beside it");
        reply(server, pin_error_to_json(&err));
    } else {
        bool is_full = pin_get_bool(request, "full", NULL);
        stack_query_start(server->queries, is_full ? STACKS_IN_FULL : STACKS_ON_SCREEN, PATIENCE_MS,
                          on_stacks, server);
    }
    json_object_put(request);
    free(line);
}

static void on_connection(void *context)
{
    static const struct timeval limit = {CALLER_SECONDS, 0};
    struct stack_server *server = context;
    int fd = accept4(event_get_fd(server->listener), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    uid_t user = pin_socket_peer(fd).uid;
    if (user != geteuid() && user != 0) {
        pin_close(&fd);
        timer_start(server->pause, PAUSE_MS);
        return;
    }
    server->caller = must(bufferevent_socket_new(server->queries->base, fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(server->caller, on_request, hang_up, on_trouble, server);
    bufferevent_setwatermark(server->caller, EV_READ, 0, MAX_REQUEST);
    bufferevent_set_timeouts(server->caller, &limit, &limit);
    bufferevent_enable(server->caller, EV_READ);
}

void stack_server_start(struct stack_server *server, struct stack_queries *queries)
{
    *server = (struct stack_server){.queries = queries};
    int fd = pin_head_listen();
    if (fd < 0)
        return;
    server->listener = watch_once(queries->base, fd, EV_READ, on_connection, server);
    server->pause = timer_new(queries->base, listen_again, server);
    listen_again(server);
}

void stack_server_clear(struct stack_server *server)
{
    if (server->caller)
        bufferevent_free(server->caller);
    event_close(&server->listener);
    event_drop(&server->pause);
}
