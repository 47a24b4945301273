#include "launcher/reach/callback.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "launcher/util/exit.h"
#include "launcher/wire/frame.h"

#define TICKET_VARIABLE "PIN_INVITATION"

enum {
    KEY_SIZE = 33, /* 128 bits in hexadecimal, and a NUL */
    /* Connections that have not yet sent a key. The oldest is closed for a new one, and an agent
     * sends its key at once, so others can neither use up descriptors nor keep an agent out. */
    MAX_PEERS = 64,
    DEFER_SECONDS = 60, /* for which the kernel holds back a connection that sends nothing */
};

/* The agent's first bytes, in every version. */
struct hello {
    char key[KEY_SIZE];
    char version[15];
};

struct peer {
    struct callback_port *port;
    struct event *readable; /* NULL if this entry is unused */
    struct hello hello;
    size_t length;
};

struct ticket {
    LIST_ENTRY(ticket) link;
    struct callback_port *port;
    char agent_key[KEY_SIZE], head_key[KEY_SIZE];
    void (*accepted)(void *, int, const char *);
    void *context;
};

struct callback_port {
    struct event_base *base;
    struct event *listener; /* NULL while there is no ticket */
    int number;
    LIST_HEAD(, ticket) tickets;
    struct peer peers[MAX_PEERS];
    size_t naccepted;
};

/* Takes the same time whichever byte differs. */
static bool same_key(const char *one, const char *other)
{
    volatile int difference = 0;
    for (size_t i = 0; i < KEY_SIZE; i++)
        difference |= one[i] ^ other[i];
    return difference == 0;
}

static void set_no_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void check_key(struct peer *peer)
{
    struct hello hello = peer->hello;
    struct ticket *ticket = LIST_FIRST(&peer->port->tickets);
    while (ticket && !same_key(ticket->agent_key, hello.key))
        ticket = LIST_NEXT(ticket, link);
    int fd = event_get_fd(peer->readable);
    if (!ticket || send(fd, ticket->head_key, KEY_SIZE, MSG_NOSIGNAL) != KEY_SIZE) {
        event_close(&peer->readable);
        return;
    }
    event_drop(&peer->readable);
    set_no_delay(fd);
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
    struct callback_port *port = context;
    int fd = accept4(event_get_fd(port->listener), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct peer *peer = &port->peers[port->naccepted++ % MAX_PEERS];
    event_close(&peer->readable);
    *peer = (struct peer){.port = port,
                          .readable = watch_new(port->base, fd, EV_READ, on_readable, peer)};
    event_add(peer->readable, NULL);
}

/* IPv4, like PBS itself. */
static void open_port(struct callback_port *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        die("cannot open a port for the agents");
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){DEFER_SECONDS}, sizeof(int));
    port->number = ntohs(address.sin_port);
    port->listener = watch_new(port->base, fd, EV_READ, on_connection, port);
    event_add(port->listener, NULL);
}

struct callback_port *callback_port_create(struct event_base *base)
{
    struct callback_port *port = xcalloc(1, sizeof *port);
    port->base = base;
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
    pin_random_token(ticket->agent_key, KEY_SIZE);
    pin_random_token(ticket->head_key, KEY_SIZE);
    if (!port->listener)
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
    event_close(&port->listener);
    for (size_t i = 0; i < MAX_PEERS; i++)
        event_close(&port->peers[i].readable);
}

void ticket_export(const struct ticket *ticket, struct strings *env, const char *head,
                   int64_t timeout)
{
    env_set(env, TICKET_VARIABLE, "%s,%d,%lld,%s,%s", head, ticket->port->number,
            (long long)timeout, ticket->agent_key, ticket->head_key);
}

/* A ticket as the agent reads it. */
struct agent_ticket {
    char head[256], port[8], timeout[24];
    struct hello hello;
    char head_key[KEY_SIZE];
};

static void import_ticket(struct agent_ticket *ticket)
{
    char *text = getenv(TICKET_VARIABLE);
    if (!text || sscanf(text, "%255[^,],%7[0-9],%23[-0-9],%32[^,],%32s", ticket->head, ticket->port,
                        ticket->timeout, ticket->hello.key, ticket->head_key) != 5) {
        fputs("pinrun: " CALLBACK_OPTION
              " is for agents that PBS starts, and needs their " TICKET_VARIABLE
              "; a job starter must pass its environment on\n",
              stderr);
        _exit(EXIT_LAUNCHER);
    }
    explicit_bzero(text, strlen(text)); /* /proc would go on showing it */
    unsetenv(TICKET_VARIABLE);
}

/* Returns NULL, or what went wrong. */
static const char *connect_to(int fd, const struct addrinfo *address,
                              const struct agent_ticket *ticket)
{
    int64_t ms = MAX(strtoll(ticket->timeout, NULL, 10), 0);
    struct timeval timeout = {ms / 1000, ms % 1000 * 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    set_no_delay(fd);
    char answer[KEY_SIZE] = "";
    if (connect(fd, address->ai_addr, address->ai_addrlen) < 0 ||
        send(fd, &ticket->hello, sizeof ticket->hello, MSG_NOSIGNAL) < 0 ||
        recv(fd, answer, sizeof answer, MSG_WAITALL) < 0)
        return strerror(errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno);
    return same_key(answer, ticket->head_key) ? NULL : "what answers is not this job's pinrun";
}

int callback_connect(void)
{
    struct agent_ticket ticket = {.hello.version = LINK_VERSION};
    import_ticket(&ticket);
    struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found = NULL;
    const char *problem = gai_strerror(getaddrinfo(ticket.head, ticket.port, &wanted, &found));
    for (const struct addrinfo *address = found; address; address = address->ai_next) {
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        problem = fd < 0 ? strerror(errno) : connect_to(fd, address, &ticket);
        if (!problem) {
            freeaddrinfo(found);
            return fd;
        }
        pin_close(&fd);
    }
    char here[256];
    pin_host_name(here, sizeof here);
    fprintf(stderr,
            "pinrun: %s: cannot connect back to port %s of %s (%s); unless that launch has ended, "
            "let TCP pass between the hosts, or set PIN_RSH=ssh\n",
            here, ticket.port, ticket.head, problem);
    _exit(EXIT_LAUNCHER);
}
