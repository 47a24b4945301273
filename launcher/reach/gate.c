#include "launcher/reach/gate.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "launcher/util/exit.h"
#include "launcher/wire/frame.h"

#define INVITATION "PIN_INVITATION"

enum {
    KEY_SIZE = 33, /* 128 bits in hexadecimal, and a NUL */
    /* Callers that have yet to show a key. The oldest makes way, and an agent is never that for
     * long, so strangers can neither use up descriptors nor keep anyone out. */
    MAX_CALLERS = 64,
    SILENCE_SECONDS = 60, /* so long the kernel keeps a silent caller to itself */
};

/* The agent's first bytes, in every version. */
struct hello {
    char key[KEY_SIZE];
    char version[15];
};

struct caller {
    struct gate *gate;
    struct event *readable; /* NULL if there is no caller */
    struct hello hello;
    size_t length;
};

struct pass {
    LIST_ENTRY(pass) link;
    struct gate *gate;
    char agent_key[KEY_SIZE], head_key[KEY_SIZE];
    void (*admitted)(void *, int, const char *);
    void *context;
};

struct gate {
    struct event_base *base;
    struct event *listener; /* NULL while there is no pass */
    int port;
    LIST_HEAD(, pass) passes;
    struct caller callers[MAX_CALLERS];
    size_t ncalls;
};

/* Takes as long whichever byte differs. */
static bool same_key(const char *one, const char *other)
{
    volatile int difference = 0;
    for (size_t i = 0; i < KEY_SIZE; i++)
        difference |= one[i] ^ other[i];
    return difference == 0;
}

static void send_at_once(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void judge(struct caller *caller)
{
    struct hello hello = caller->hello;
    struct pass *pass = LIST_FIRST(&caller->gate->passes);
    while (pass && !same_key(pass->agent_key, hello.key))
        pass = LIST_NEXT(pass, link);
    int fd = event_get_fd(caller->readable);
    if (!pass || send(fd, pass->head_key, KEY_SIZE, MSG_NOSIGNAL) != KEY_SIZE) {
        event_close(&caller->readable);
        return;
    }
    event_drop(&caller->readable);
    send_at_once(fd);
    hello.version[sizeof hello.version - 1] = '\0';
    pass->admitted(pass->context, fd, hello.version);
}

static void on_readable(void *context)
{
    struct caller *caller = context;
    ssize_t got = read(event_get_fd(caller->readable), (char *)&caller->hello + caller->length,
                       sizeof caller->hello - caller->length);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        event_close(&caller->readable);
    else if (got > 0 && (caller->length += (size_t)got) == sizeof caller->hello)
        judge(caller);
}

static void on_call(void *context)
{
    struct gate *gate = context;
    int fd = accept4(event_get_fd(gate->listener), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct caller *caller = &gate->callers[gate->ncalls++ % MAX_CALLERS];
    event_close(&caller->readable);
    *caller = (struct caller){.gate = gate,
                              .readable = watch_new(gate->base, fd, EV_READ, on_readable, caller)};
    event_add(caller->readable, NULL);
}

/* IPv4, like PBS itself. */
static void open_port(struct gate *gate)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        die("cannot open a port for the agents");
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){SILENCE_SECONDS}, sizeof(int));
    gate->port = ntohs(address.sin_port);
    gate->listener = watch_new(gate->base, fd, EV_READ, on_call, gate);
    event_add(gate->listener, NULL);
}

struct gate *gate_create(struct event_base *base)
{
    struct gate *gate = xcalloc(1, sizeof *gate);
    gate->base = base;
    return gate;
}

void gate_destroy(struct gate *gate)
{
    free(gate);
}

struct pass *gate_issue(struct gate *gate, void (*admitted)(void *, int, const char *),
                        void *context)
{
    struct pass *pass = xcalloc(1, sizeof *pass);
    *pass = (struct pass){.gate = gate, .admitted = admitted, .context = context};
    pin_random_token(pass->agent_key, KEY_SIZE);
    pin_random_token(pass->head_key, KEY_SIZE);
    if (!gate->listener)
        open_port(gate);
    LIST_INSERT_HEAD(&gate->passes, pass, link);
    return pass;
}

void gate_revoke(struct pass *pass)
{
    if (!pass)
        return;
    struct gate *gate = pass->gate;
    LIST_REMOVE(pass, link);
    free(pass);
    if (!LIST_EMPTY(&gate->passes))
        return;
    event_close(&gate->listener);
    for (size_t i = 0; i < MAX_CALLERS; i++)
        event_close(&gate->callers[i].readable);
}

char *gate_invitation(const struct pass *pass, const char *home, int64_t timeout)
{
    return xformat(INVITATION "=%s,%d,%lld,%s,%s", home, pass->gate->port, (long long)timeout,
                   pass->agent_key, pass->head_key);
}

struct invitation {
    char home[256], port[8], timeout[24];
    struct hello hello;
    char head_key[KEY_SIZE];
};

static void take_invitation(struct invitation *invitation)
{
    char *text = getenv(INVITATION);
    if (!text ||
        sscanf(text, "%255[^,],%7[0-9],%23[-0-9],%32[^,],%32s", invitation->home, invitation->port,
               invitation->timeout, invitation->hello.key, invitation->head_key) != 5) {
        fputs("pinrun: " GATE_OPTION " is for agents that PBS starts, and needs their " INVITATION
              "; a job starter must pass its environment on\n",
              stderr);
        _exit(EXIT_LAUNCHER);
    }
    explicit_bzero(text, strlen(text)); /* /proc would go on showing it */
    unsetenv(INVITATION);
}

/* Returns NULL, or what went wrong. */
static const char *introduce(int fd, const struct addrinfo *address,
                             const struct invitation *invitation)
{
    int64_t ms = MAX(strtoll(invitation->timeout, NULL, 10), 0);
    struct timeval patience = {ms / 1000, ms % 1000 * 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    send_at_once(fd);
    char answer[KEY_SIZE] = "";
    if (connect(fd, address->ai_addr, address->ai_addrlen) < 0 ||
        send(fd, &invitation->hello, sizeof invitation->hello, MSG_NOSIGNAL) < 0 ||
        recv(fd, answer, sizeof answer, MSG_WAITALL) < 0)
        return strerror(errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno);
    return same_key(answer, invitation->head_key) ? NULL : "what answers is not this job's pinrun";
}

int gate_call_back(void)
{
    struct invitation invitation = {.hello.version = LINK_VERSION};
    take_invitation(&invitation);
    struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found = NULL;
    const char *problem =
        gai_strerror(getaddrinfo(invitation.home, invitation.port, &wanted, &found));
    for (const struct addrinfo *address = found; address; address = address->ai_next) {
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        problem = fd < 0 ? strerror(errno) : introduce(fd, address, &invitation);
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
            here, invitation.port, invitation.home, problem);
    _exit(EXIT_LAUNCHER);
}
