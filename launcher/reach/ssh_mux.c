#include "launcher/reach/ssh_mux.h"

#include <arpa/inet.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/reach/descriptor.h"

#define MUX_HELLO 1U
#define MUX_NEW_SESSION 0x10000002U
#define MUX_TERMINATE 0x10000005U
#define MUX_SESSION_OPENED 0x80000006U

enum { MUX_VERSION = 4, REQUEST_ID = 0, TERMINATE_MS = 200 };

static void add_number(struct evbuffer *message, uint32_t number)
{
    evbuffer_add(message, &(uint32_t){htonl(number)}, sizeof number);
}

static void add_string(struct evbuffer *message, const char *text)
{
    add_number(message, (uint32_t)strlen(text));
    evbuffer_add(message, text, strlen(text));
}

static struct evbuffer *request_new(uint32_t type)
{
    struct evbuffer *request = must(evbuffer_new());
    add_number(request, type);
    add_number(request, REQUEST_ID);
    return request;
}

/* Returns the connection, or -1. Takes over the request. */
static int call(const struct sockaddr_un *master, struct evbuffer *request)
{
    const uint32_t start[] = {htonl(2 * sizeof(uint32_t)), htonl(MUX_HELLO), htonl(MUX_VERSION),
                              htonl((uint32_t)evbuffer_get_length(request))};
    evbuffer_prepend(request, start, sizeof start);
    size_t length = evbuffer_get_length(request);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(fd, (const struct sockaddr *)master, sizeof *master) < 0 ||
        send(fd, buffer_bytes(request), length, MSG_NOSIGNAL) != (ssize_t)length)
        pin_close(&fd);
    evbuffer_free(request);
    return fd;
}

int ssh_mux_open(const struct sockaddr_un *master, const char *command, const struct strings *env,
                 int link, int errors)
{
    struct evbuffer *request = request_new(MUX_NEW_SESSION);
    add_string(request, "");         /* reserved */
    add_number(request, false);      /* a terminal */
    add_number(request, false);      /* X11 */
    add_number(request, true);       /* the ssh-agent, if the master's settings forward it */
    add_number(request, false);      /* a subsystem */
    add_number(request, UINT32_MAX); /* no escape character */
    add_string(request, "");         /* the terminal's type */
    add_string(request, command);
    for (size_t i = 0; i < env->count; i++)
        add_string(request, env->items[i]);
    int session = call(master, request);
    const int streams[] = {link, link, errors};
    for (size_t i = 0; session >= 0 && i < PIN_COUNT(streams); i++) {
        if (descriptor_send(session, streams[i]) < 0)
            pin_close(&session);
    }
    return session;
}

static uint32_t number_at(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return ntohl(number);
}

/* The answer follows the master's hello. Each is a length, and then a type. */
bool ssh_mux_is_accepted(int session)
{
    char replies[1024] = {0};
    recv(session, replies, sizeof replies, MSG_PEEK);
    uint64_t type_at = 2 * sizeof(uint32_t) + (uint64_t)number_at(replies);
    return type_at + sizeof(uint32_t) <= sizeof replies &&
           number_at(replies + type_at) == MUX_SESSION_OPENED;
}

void ssh_mux_await(int session, int64_t deadline)
{
    struct pollfd closed = {.fd = session, .events = POLLRDHUP};
    for (int64_t left; (left = deadline - pin_now()) > 0 && poll(&closed, 1, (int)left) <= 0;)
        continue;
}

/* It would not read the request of a client that has already gone. */
void ssh_mux_terminate(const struct sockaddr_un *master)
{
    int fd = call(master, request_new(MUX_TERMINATE));
    if (fd >= 0)
        ssh_mux_await(fd, pin_now() + TERMINATE_MS);
    pin_close(&fd);
}
