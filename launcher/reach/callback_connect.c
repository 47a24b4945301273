/* The agent's side of callback.h. */
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/reach/callback.h"
#include "launcher/util/exit.h"
#include "launcher/util/value.h"
#include "launcher/wire/frame.h"

struct invitation {
    char addresses[512], port[8], timeout[24];
    struct callback_hello hello;
    char head_key[CALLBACK_KEY_SIZE];
    bool is_for_step;
};

static bool parse(struct invitation *invitation, const char *text)
{
    char kind[8];
    *invitation = (struct invitation){.hello.version = LINK_VERSION};
    int count = sscanf(text, "%511[^,],%7[0-9],%23[-0-9],%32[^,],%32[^,],%7s",
                       invitation->addresses, invitation->port, invitation->timeout,
                       invitation->hello.key, invitation->head_key, kind);
    invitation->is_for_step = count == 6;
    return count >= 5;
}

static void import(struct invitation *invitation)
{
    char *text = getenv(INVITATION_VARIABLE);
    if (!text || !parse(invitation, text)) {
        fputs("pinrun: " CALLBACK_OPTION
              " is for agents that a batch system starts, and needs their " INVITATION_VARIABLE
              "; a job starter must pass its environment on\n",
              stderr);
        _exit(EXIT_LAUNCHER);
    }
    unsetenv(INVITATION_VARIABLE);
    explicit_bzero(text, strlen(text)); /* /proc would go on showing it */
}

static void set_timeout(int fd, int64_t ms)
{
    struct timeval timeout = {ms / 1000, ms % 1000 * 1000};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

/* Returns NULL, or what went wrong. */
static const char *connect_to(int fd, const struct addrinfo *address,
                              const struct invitation *invitation)
{
    set_timeout(fd, MAX(strtoll(invitation->timeout, NULL, 10), 0));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    char answer[CALLBACK_KEY_SIZE] = "";
    if (connect(fd, address->ai_addr, address->ai_addrlen) < 0 ||
        send(fd, &invitation->hello, sizeof invitation->hello, MSG_NOSIGNAL) < 0 ||
        recv(fd, answer, sizeof answer, MSG_WAITALL) < 0)
        return strerror(errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno);
    return callback_same_key(answer, invitation->head_key)
               ? NULL
               : "what answers is not this job's pinrun";
}

/* Returns a socket, or -1 and sets *problem. */
static int call_host(const char *host, const struct invitation *invitation, const char **problem)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    *problem = gai_strerror(getaddrinfo(host, invitation->port, &wanted, &found));
    int fd = -1;
    for (const struct addrinfo *address = found; address && fd < 0; address = address->ai_next) {
        fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        *problem = fd < 0 ? strerror(errno) : connect_to(fd, address, invitation);
        if (*problem)
            pin_close(&fd);
    }
    if (found)
        freeaddrinfo(found);
    return fd;
}

static int call(const struct invitation *invitation)
{
    char here[256], addresses[sizeof invitation->addresses], *rest = addresses;
    const char *host = NULL, *problem = NULL;
    memcpy(addresses, invitation->addresses, sizeof addresses);
    for (const char *word; (word = strsep(&rest, " "));) {
        host = *word == '$' ? getenv(word + 1) : word;
        int fd = host ? call_host(host, invitation, &problem) : -1;
        if (fd >= 0)
            return fd;
    }
    pin_host_name(here, sizeof here);
    dprintf(invitation->is_for_step ? STDOUT_FILENO : STDERR_FILENO,
            "%s%s%scannot connect back to port %s of %s (%s); unless that launch has ended, let "
            "TCP pass between the hosts, or set PIN_RSH=ssh\n",
            invitation->is_for_step ? TASK_FAILED : "pinrun: ", invitation->is_for_step ? "" : here,
            invitation->is_for_step ? "" : ": ", invitation->port, host ?: "", problem ?: "");
    _exit(EXIT_LAUNCHER);
}

/* This host's name and the environment, each item with its NUL. */
static void introduce_task(int fd)
{
    char here[256];
    pin_host_name(here, sizeof here);
    send(fd, here, strlen(here) + 1, MSG_NOSIGNAL | MSG_MORE);
    for (char **item = environ; *item; item++)
        send(fd, *item, strlen(*item) + 1, MSG_NOSIGNAL | MSG_MORE);
    shutdown(fd, SHUT_WR);
}

/* The head may be stopped for hours, or never need an agent here. The task then ends with it. */
static void await_invitation(int fd, struct invitation *invitation)
{
    char text[1024];
    size_t length = 0;
    set_timeout(fd, 0);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    introduce_task(fd);
    for (ssize_t got; (got = read(fd, text + length, sizeof text - 1 - length)) > 0;)
        length += (size_t)got;
    text[length] = '\0';
    close(fd);
    if (!parse(invitation, text))
        _exit(EXIT_SUCCESS);
}

int callback_connect(void)
{
    struct invitation invitation;
    import(&invitation);
    if (invitation.is_for_step) {
        /* As for an agent, the job's signals are not for it. The batch system would report them. */
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        await_invitation(call(&invitation), &invitation);
    }
    return call(&invitation);
}
