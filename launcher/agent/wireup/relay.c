#include "launcher/agent/wireup/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_HANDSHAKE = 4096, MAX_READ = 16384 };

/* Every rank asks about every other one on its host, so a message costs one read and one write. */
struct side {
    struct connection *connection;
    struct side *other;
    int fd;
    struct event *readable; /* NULL after its end of file; off while the other has a backlog */
    struct event *writable;
    struct evbuffer *backlog; /* what it has not taken yet */
};

struct connection {
    const struct relay *relay;
    struct side client, server;
    struct evbuffer *handshake;
    int number; /* the client's, or -1 */
};

static void read_handshake(struct connection *connection, char *fresh, size_t count)
{
    struct evbuffer *handshake = connection->handshake;
    if (connection->number >= 0 || evbuffer_get_length(handshake) >= MAX_HANDSHAKE)
        return;
    evbuffer_add(handshake, fresh, count);
    size_t length = evbuffer_get_length(handshake);
    char *bytes = must(evbuffer_pullup(handshake, -1));
    connection->number = connection->relay->identify(bytes, length);
    memcpy(fresh, bytes + length - count, count);
}

/* Returns how many bytes are done with. All are, if the side has gone; its reader will see that. */
static size_t send_some(const struct side *side, const char *bytes, size_t length)
{
    ssize_t sent = send(side->fd, bytes, length, MSG_NOSIGNAL);
    return sent >= 0 ? (size_t)sent : errno == EAGAIN ? 0 : length;
}

static void pass_to(struct side *side, const char *bytes, size_t length)
{
    size_t sent = send_some(side, bytes, length);
    if (sent == length)
        return;
    evbuffer_add(side->backlog, bytes + sent, length - sent);
    event_del(side->other->readable);
    event_add(side->writable, NULL);
}

static void on_writable(void *context)
{
    struct side *side = context;
    struct evbuffer *backlog = side->backlog;
    evbuffer_drain(backlog, send_some(side, buffer_bytes(backlog), evbuffer_get_length(backlog)));
    if (evbuffer_get_length(backlog) > 0)
        return;
    event_del(side->writable);
    event_add(side->other->readable, NULL);
}

/* One side's end is passed on after its last byte. The other side then closes in its turn. */
static void on_end(struct side *side)
{
    struct connection *connection = side->connection;
    event_drop(&side->readable);
    if (side->other->readable) {
        shutdown(side->other->fd, SHUT_WR);
        return;
    }
    if (connection->number >= 0)
        connection->relay->closed((size_t)connection->number);
    event_close(&connection->client.writable);
    event_close(&connection->server.writable);
    evbuffer_free(connection->client.backlog);
    evbuffer_free(connection->server.backlog);
    evbuffer_free(connection->handshake);
    free(connection);
}

static void on_readable(void *context)
{
    static char bytes[MAX_READ];
    struct side *side = context;
    ssize_t got = recv(side->fd, bytes, sizeof bytes, 0);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            on_end(side);
        return;
    }
    bool is_client = side == &side->connection->client;
    if (is_client)
        read_handshake(side->connection, bytes, (size_t)got);
    if (side->other->readable)
        pass_to(side->other, bytes, (size_t)got);
    if (is_client)
        loopback_acknowledge(side->fd);
}

static void open_side(struct side *side, struct side *other, struct connection *connection, int fd)
{
    struct event_base *base = connection->relay->base;
    *side = (struct side){.connection = connection,
                          .other = other,
                          .fd = fd,
                          .readable = watch_new(base, fd, EV_READ, on_readable, side),
                          .writable = watch_new(base, fd, EV_WRITE, on_writable, side),
                          .backlog = must(evbuffer_new())};
    event_add(side->readable, NULL);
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
    open_side(&connection->client, &connection->server, connection, client);
    open_side(&connection->server, &connection->client, connection, server);
}

int relay_listen(struct relay *relay)
{
    relay->listener = (struct loopback_listener){on_accept, relay};
    return loopback_listen(relay->base, &relay->listener);
}
