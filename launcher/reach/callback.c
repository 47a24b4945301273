#include "launcher/reach/callback.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "launcher/util/value.h"

enum {
    /* Connections that have not yet sent a key. The oldest is closed for a new one, and an agent
     * sends its key at once, so others can neither use up descriptors nor keep an agent out. */
    MAX_PEERS = 64,
    DEFER_SECONDS = 60, /* for which the kernel holds back a connection that sends nothing */
};

struct peer {
    struct callback_port *port;
    struct event *readable; /* NULL if this entry is unused */
    struct callback_hello hello;
    size_t length;
};

struct ticket {
    LIST_ENTRY(ticket) link;
    struct callback_port *port;
    char agent_key[CALLBACK_KEY_SIZE], head_key[CALLBACK_KEY_SIZE];
    void (*accepted)(void *, int, const char *);
    void *context;
};

struct listener {
    struct callback_port *port;
    struct event *readable; /* NULL while there is no ticket */
};

struct callback_port {
    struct event_base *base;
    const struct port_range *range;
    struct listener ipv4, ipv6;
    int number;
    LIST_HEAD(, ticket) tickets;
    struct peer peers[MAX_PEERS];
    size_t naccepted;
};

bool callback_same_key(const char *one, const char *other)
{
    volatile int difference = 0;
    for (size_t i = 0; i < CALLBACK_KEY_SIZE; i++)
        difference |= one[i] ^ other[i];
    return difference == 0;
}

static void check_key(struct peer *peer)
{
    struct callback_hello hello = peer->hello;
    struct ticket *ticket = LIST_FIRST(&peer->port->tickets);
    while (ticket && !callback_same_key(ticket->agent_key, hello.key))
        ticket = LIST_NEXT(ticket, link);
    int fd = event_get_fd(peer->readable);
    if (!ticket ||
        send(fd, ticket->head_key, CALLBACK_KEY_SIZE, MSG_NOSIGNAL) != CALLBACK_KEY_SIZE) {
        event_close(&peer->readable);
        return;
    }
    event_drop(&peer->readable);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    hello.version[sizeof hello.version - 1] = '\0';
    ticket->accepted(ticket->context, fd, hello.version);
}

static void on_readable(void *context)
{
    struct peer *peer = context;
    ssize_t got = read(event_get_fd(peer->readable), (char *)&peer->hello + peer->length,
                       sizeof peer->hello - peer->length);
    peer->length += (size_t)MAX(got, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        event_close(&peer->readable);
    else if (peer->length == sizeof peer->hello)
        check_key(peer);
}

static void on_connection(void *context)
{
    const struct listener *listener = context;
    struct callback_port *port = listener->port;
    int fd = accept4(event_get_fd(listener->readable), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct peer *peer = &port->peers[port->naccepted++ % MAX_PEERS];
    event_close(&peer->readable);
    *peer = (struct peer){.port = port,
                          .readable = watch_new(port->base, fd, EV_READ, on_readable, peer)};
    event_add(peer->readable, NULL);
}

/* Returns -1 if the host lacks that family of addresses, or the port is taken in it. */
static int listen_at(struct listener *listener, struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)); /* a range may be small */
    if (address->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, address, &size) < 0) {
        pin_close(&fd);
        return -1;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){DEFER_SECONDS}, sizeof(int));
    listener->readable = watch_new(listener->port->base, fd, EV_READ, on_connection, listener);
    return event_add(listener->readable, NULL);
}

/* 0 is any port. */
static int listen_at_number(struct callback_port *port, uint16_t number)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(number)};
    if (listen_at(&port->ipv4, (struct sockaddr *)&ipv4, sizeof ipv4) < 0)
        return -1;
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = ipv4.sin_port};
    listen_at(&port->ipv6, (struct sockaddr *)&ipv6, sizeof ipv6);
    port->number = ntohs(ipv4.sin_port);
    return 0;
}

/* A range does not prove a firewall, so if it is full, another port may do. */
static void open_port(struct callback_port *port)
{
    port->ipv4.port = port->ipv6.port = port;
    int first = port->range->first, count = port->range->last - first + 1, start = getpid();
    for (int i = 0; i < count; i++) {
        if (listen_at_number(port, (uint16_t)(first + (start + i) % count)) == 0)
            return;
    }
    if (listen_at_number(port, 0) < 0)
        die("cannot open a port for the agents");
}

struct callback_port *callback_port_create(struct event_base *base, const struct port_range *range)
{
    struct callback_port *port = xcalloc(1, sizeof *port);
    port->base = base;
    port->range = range;
    return port;
}

void callback_port_destroy(struct callback_port *port)
{
    free(port);
}

struct ticket *ticket_create(struct callback_port *port,
                             void (*accepted)(void *, int, const char *), void *context)
{
    struct ticket *ticket = xcalloc(1, sizeof *ticket);
    *ticket = (struct ticket){.port = port, .accepted = accepted, .context = context};
    pin_random_token(ticket->agent_key, CALLBACK_KEY_SIZE);
    pin_random_token(ticket->head_key, CALLBACK_KEY_SIZE);
    if (!port->ipv4.readable)
        open_port(port);
    LIST_INSERT_HEAD(&port->tickets, ticket, link);
    return ticket;
}

void ticket_destroy(struct ticket *ticket)
{
    if (!ticket)
        return;
    struct callback_port *port = ticket->port;
    LIST_REMOVE(ticket, link);
    free(ticket);
    if (!LIST_EMPTY(&port->tickets))
        return;
    event_close(&port->ipv4.readable);
    event_close(&port->ipv6.readable);
    for (size_t i = 0; i < MAX_PEERS; i++)
        event_close(&port->peers[i].readable);
}

char *ticket_text(const struct ticket *ticket, int64_t timeout)
{
    return xformat("%d,%lld,%s,%s", ticket->port->number, (long long)timeout, ticket->agent_key,
                   ticket->head_key);
}

char *callback_address_of(int fd, bool of_peer)
{
    struct sockaddr_storage storage = {0};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t size = sizeof storage;
    char text[NI_MAXHOST];
    if ((of_peer ? getpeername(fd, address, &size) : getsockname(fd, address, &size)) < 0 ||
        storage.ss_family == AF_UNIX ||
        getnameinfo(address, size, text, sizeof text, NULL, 0, NI_NUMERICHOST) != 0)
        return NULL;
    return after_prefix(text, "127.") || strcmp(text, "::1") == 0 ? NULL : xstrdup(text);
}
