#include "launcher/agent/wireup/relay.h"

#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Reading stops while this much waits to be written to the other side. */
enum { BACKLOG_BYTES = 1 << 20 };

enum { MAX_HANDSHAKE = 4096 };

struct connection {
    const struct relay *relay;
    struct bufferevent *client, *server; /* NULL once that has closed */
    struct evbuffer *handshake;
    int number; /* the client's, or -1 */
};

static struct bufferevent *other_side(const struct connection *connection,
                                      const struct bufferevent *side)
{
    return side == connection->client ? connection->server : connection->client;
}

static void read_handshake(struct connection *connection)
{
    struct evbuffer *input = bufferevent_get_input(connection->client),
                    *handshake = connection->handshake;
    if (connection->number >= 0 || evbuffer_get_length(handshake) >= MAX_HANDSHAKE)
        return;
    size_t fresh = evbuffer_get_length(input), length = evbuffer_get_length(handshake) + fresh;
    evbuffer_add(handshake, buffer_bytes(input), fresh);
    char *bytes = (char *)evbuffer_pullup(handshake, -1);
    connection->number = connection->relay->identify(bytes, length);
    memcpy(evbuffer_pullup(input, -1), bytes + length - fresh, fresh);
}

static void on_bytes(struct bufferevent *side, void *context)
{
    struct connection *connection = context;
    struct bufferevent *other = other_side(connection, side);
    if (!other) {
        evbuffer_drain(bufferevent_get_input(side), SIZE_MAX);
        return;
    }
    if (side == connection->client) {
        read_handshake(connection);
        loopback_acknowledge(bufferevent_getfd(side));
    }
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

static void on_closed(struct bufferevent *side, short what, void *context)
{
    (void)what;
    struct connection *connection = context;
    struct bufferevent *other = other_side(connection, side);
    if (side == connection->client)
        connection->client = NULL;
    else
        connection->server = NULL;
    bufferevent_free(side);
    if (!other) {
        if (connection->number >= 0)
            connection->relay->closed((size_t)connection->number);
        evbuffer_free(connection->handshake);
        free(connection);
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

/* Where the kernel cannot tell who calls, the server's secret is the only check. */
static void on_accept(void *context, int client, enum caller caller)
{
    const struct relay *relay = context;
    bool is_admitted = caller == CALLER_OWN_USER || caller == CALLER_UNKNOWN;
    int port = is_admitted ? relay->port(relay->context) : -1;
    int server = port < 0 ? -1 : loopback_connect(port);
    if (server < 0) {
        close(client);
        return;
    }
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection =
        (struct connection){.relay = relay, .handshake = must(evbuffer_new()), .number = -1};
    connection->client = make_side(connection, client);
    connection->server = make_side(connection, server);
}

int relay_listen(struct relay *relay)
{
    relay->listener = (struct loopback_listener){on_accept, relay};
    return loopback_listen(relay->base, &relay->listener);
}
