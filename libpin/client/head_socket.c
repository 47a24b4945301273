#include "libpin/client/head_socket.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#define PREFIX "pinrun/%d/"

enum { TOKEN_SIZE = 17, BACKLOG = 16 };

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static socklen_t make_address(struct sockaddr_un *address, pid_t head, const char *token)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, PREFIX "%.*s", head,
                          TOKEN_SIZE - 1, token);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int pin_head_listen(void)
{
    char token[TOKEN_SIZE];
    struct sockaddr_un address;
    pin_random_token(token, sizeof token);
    socklen_t length = make_address(&address, getpid(), token);
    int fd = open_socket();
    if (fd >= 0 && (bind(fd, &address, length) < 0 || listen(fd, BACKLOG) < 0))
        pin_close(&fd);
    return fd;
}

struct ucred pin_socket_peer(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static int try_token(pid_t head, const char *token)
{
    struct sockaddr_un address;
    socklen_t length = make_address(&address, head, token);
    int fd = open_socket();
    if (fd >= 0 && (connect(fd, &address, length) < 0 || pin_socket_peer(fd).pid != head))
        pin_close(&fd);
    return fd;
}

int pin_head_connect(pid_t head, struct pin_error *err)
{
    char prefix[32], *line = NULL;
    int length = snprintf(prefix, sizeof prefix, " @" PREFIX, head), fd = -1;
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets)
        return pin_fail_errno(err, "cannot read /proc/net/unix");
    for (size_t size = 0; fd < 0 && getline(&line, &size, sockets) > 0;) {
        const char *name = strstr(line, prefix);
        if (name)
            fd = try_token(head, name + length);
    }
    free(line);
    fclose(sockets);
    if (fd < 0)
        pin_fail(err, PIN_UNREACHABLE,
                 "its pinrun (pid %d) takes no questions here; if it is in a container, ask there",
                 head);
    return fd;
}
