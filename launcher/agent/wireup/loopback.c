#include "launcher/agent/wireup/loopback.h"

#include <event2/listener.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

static bool has_had_stranger;

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static struct sockaddr_in address_of(int fd)
{
    struct sockaddr_in address = {0};
    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return address;
}

static void set_no_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static enum caller socket_owner(const struct sockaddr_in *from, const struct sockaddr_in *to)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{.nlmsg_len = sizeof request,
                  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                  .nlmsg_flags = NLM_F_REQUEST},
                 {.sdiag_family = AF_INET,
                  .sdiag_protocol = IPPROTO_TCP,
                  .idiag_states = ~0U,
                  .id = {from->sin_port,
                         to->sin_port,
                         {from->sin_addr.s_addr},
                         {to->sin_addr.s_addr},
                         0,
                         {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    bool answered = send(kernel, &request, sizeof request, 0) > 0 &&
                    recv(kernel, &reply, sizeof reply, 0) == sizeof reply &&
                    reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    pin_close(&kernel);
    if (!answered)
        return CALLER_UNKNOWN;
    if (!reply.body.idiag_inode) /* it is closed, and would pass for root's */
        return CALLER_OTHER_USER;
    if (reply.body.idiag_uid == geteuid())
        return CALLER_OWN_USER;
    return reply.body.idiag_uid == 0 ? CALLER_ROOT : CALLER_OTHER_USER;
}

/* If the kernel knows this end but not the other, the caller has already closed it. */
static enum caller identify(int fd, const struct sockaddr_in *peer)
{
    struct sockaddr_in own = address_of(fd);
    enum caller caller = socket_owner(peer, &own);
    if (caller == CALLER_UNKNOWN && socket_owner(&own, peer) != CALLER_UNKNOWN)
        return CALLER_OTHER_USER;
    return caller;
}

static void on_accept(struct evconnlistener *port, evutil_socket_t fd, struct sockaddr *address,
                      int length, void *context)
{
    (void)port, (void)length;
    const struct loopback_listener *listener = context;
    set_no_delay(fd);
    enum caller caller = identify(fd, (struct sockaddr_in *)address);
    has_had_stranger |= caller == CALLER_OTHER_USER;
    listener->accept(listener->context, fd, caller);
}

bool loopback_had_stranger(void)
{
    return has_had_stranger;
}

static void on_accept_error(struct evconnlistener *listener, void *context)
{
    (void)listener, (void)context;
    die("cannot accept a rank's connection");
}

int loopback_listen(struct event_base *base, struct loopback_listener *listener)
{
    struct sockaddr_in address = loopback(0);
    struct evconnlistener *port =
        evconnlistener_new_bind(base, on_accept, listener, LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN,
                                (struct sockaddr *)&address, sizeof address);
    if (!port)
        return -1;
    evconnlistener_set_error_cb(port, on_accept_error);
    return ntohs(address_of(evconnlistener_get_fd(port)).sin_port);
}

int loopback_connect(int port)
{
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        pin_close(&fd);
        return -1;
    }
    set_no_delay(fd);
    evutil_make_socket_nonblocking(fd);
    return fd;
}

void loopback_acknowledge(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
}

/* Accepted sockets inherit the option from the one that listens. */
void loopback_set_no_delay(int port)
{
    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        struct sockaddr_in address = address_of(fd);
        if (address.sin_family == AF_INET && ntohs(address.sin_port) == port) {
            set_no_delay(fd);
            return;
        }
    }
}

/* A port can be bound while the interface is down, so this also connects to it. */
bool loopback_knows_callers(void)
{
    struct sockaddr_in address = loopback(0);
    int port = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_open =
        bind(port, (struct sockaddr *)&address, sizeof address) == 0 && listen(port, 1) == 0;
    address = address_of(port);
    int call = is_open ? loopback_connect(ntohs(address.sin_port)) : -1;
    struct sockaddr_in caller = address_of(call);
    bool known = call >= 0 && socket_owner(&caller, &address) == CALLER_OWN_USER;
    pin_close(&port);
    pin_close(&call);
    return known;
}
