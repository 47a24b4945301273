#include "launcher/agent/wireup/relay.h"

#include <event2/bufferevent.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/agent/wireup/loopback.h"

/* Reading stops while this much waits to be written to the other side. */
enum { BACKLOG_BYTES = 1 << 20 };

enum { MAX_GREETING = 4096 };

struct relay {
    struct event_base *base;
    struct relay_server server;
    struct loopback_listener listener;
};

struct connection {
    const struct relay *relay;
    struct bufferevent *client, *server; /* NULL once that has closed */
    struct evbuffer *greeting;
    int number; /* the client's, or -1 */
};

static struct bufferevent *other_side(const struct connection *connection,
                                      const struct bufferevent *side)
{
    return side == connection->client ? connection->server : connection->client;
}

static void read_greeting(struct connection *connection)
{
    const struct relay_server *server = &connection->relay->server;
    struct evbuffer *input = bufferevent_get_input(connection->client),
                    *greeting = connection->greeting;
    if (connection->number >= 0 || evbuffer_get_length(greeting) >= MAX_GREETING)
        return;
    evbuffer_add(greeting, buffer_bytes(input), evbuffer_get_length(input));
    connection->number =
        server->greeted(server->context, buffer_bytes(greeting), evbuffer_get_length(greeting));
}

static void on_bytes(struct bufferevent *side, void *context)
{
    struct connection *connection = context;
    struct bufferevent *other = other_side(connection, side);
    if (!other) {
        evbuffer_drain(bufferevent_get_input(side), SIZE_MAX);
        return;
    }
    if (side == connection->client)
        read_greeting(connection);
    struct evbuffer *out = bufferevent_get_output(other);
    bufferevent_read_buffer(side, out);
    if (evbuffer_get_length(out) >= BACKLOG_BYTES)
        bufferevent_disable(side, EV_READ);
}

/* One side's end is passed on after its last byte. The other side then closes in its turn. */
static void on_written(struct bufferevent *side, void *context)
{
    struct bufferevent *other = other_side(context, side);
    if (other)
        bufferevent_enable(other, EV_READ);
    else
        shutdown(bufferevent_getfd(side), SHUT_WR);
}

static void free_connection(struct connection *connection)
{
    const struct relay_server *server = &connection->relay->server;
    if (connection->number >= 0)
        server->closed(server->context, connection->number);
    evbuffer_free(connection->greeting);
    free(connection);
}

static void on_closed(struct bufferevent *side, short what, void *context)
{
    (void)what;
    struct connection *connection = context;
    struct bufferevent *other = other_side(connection, side);
    *(side == connection->client ? &connection->client : &connection->server) = NULL;
    bufferevent_free(side);
    if (!other) {
        free_connection(connection);
        return;
    }
    bufferevent_enable(other, EV_READ);
    if (evbuffer_get_length(bufferevent_get_output(other)) == 0)
        on_written(other, connection);
}

static struct bufferevent *make_side(struct connection *connection, int fd)
{
    struct bufferevent *side =
        must(bufferevent_socket_new(connection->relay->base, fd, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_setcb(side, on_bytes, on_written, on_closed, connection);
    bufferevent_enable(side, EV_READ);
    return side;
}

/* Where the kernel cannot tell who calls, the server's own secret must do. */
static void on_accept(void *context, int client, enum caller caller)
{
    const struct relay *relay = context;
    bool is_welcome = caller == CALLER_OWN_USER || caller == CALLER_UNKNOWN;
    int port = is_welcome ? relay->server.port(relay->server.context) : -1;
    int server = port < 0 ? -1 : loopback_connect(port);
    if (server < 0) {
        close(client);
        return;
    }
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection =
        (struct connection){.relay = relay, .greeting = must(evbuffer_new()), .number = -1};
    connection->client = make_side(connection, client);
    connection->server = make_side(connection, server);
}

int relay_listen(struct event_base *base, struct relay_server server)
{
    struct relay *relay = xcalloc(1, sizeof *relay);
    *relay = (struct relay){base, server, {on_accept, relay}};
    int port = loopback_listen(base, &relay->listener);
    if (port < 0)
        free(relay);
    return port;
}
