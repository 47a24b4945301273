#include "daemon/requests/server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/ledger/store.h"
#include "daemon/node/limits.h"
#include "daemon/requests/clients.h"
#include "daemon/util/record.h"
#include "libpin/client/rundir.h"

enum { ARRIVALS_AT_ONCE = 512 };
static const struct timeval accept_pause = {.tv_usec = 100000};

struct server {
    struct node *node;
    int dir, socket;
    struct event *arrivals;
    struct event *resume;
    struct event *deletions; /* in its folder; NULL if they cannot be watched */
    struct clients clients;
};

/* Accepts in batches. libevent's listener would never return during a flood, and one at a time
 * would make the end of the backlog wait for thousands of answers. */
static void on_arrival(evutil_socket_t listener, short what, void *context)
{
    (void)what;
    struct server *server = context;
    for (int i = 0; i < ARRIVALS_AT_ONCE; i++) {
        bool has_room = limits_allow_accepting(&server->node->config, server->clients.nconnections);
        int fd = has_room ? accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
        if (fd >= 0) {
            clients_add(&server->clients, fd);
            continue;
        }
        /* Out of descriptors, most likely: trying again at once would only spin. */
        if ((!has_room || errno != EAGAIN) && event_add(server->resume, &accept_pause) == 0)
            event_del(server->arrivals);
        break;
    }
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct server *server = context;
    if (event_add(server->arrivals, NULL) < 0)
        event_add(server->resume, &accept_pause);
}

int server_check(const struct server *server, struct pin_error *err)
{
    if (faccessat(server->dir, PIN_SOCKET_NAME, F_OK, 0) == 0 &&
        faccessat(server->dir, STORE_FOLDER, F_OK, 0) == 0)
        return 0;
    return pin_fail(err, PIN_SYSTEM, "its socket or its claims were deleted; start it again");
}

/* Exits if a cleaner of /tmp has deleted the socket or the claims, so that a new daemon can start.
 * The jobs' locks still hold their cores. */
static void on_deletion(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct server *server = context;
    char events[4096];
    if (read(fd, events, sizeof events) > 0 && server_check(server, NULL) < 0)
        event_base_loopbreak(server->node->base);
}

static void watch_for_deletions(struct server *server)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", server->dir);
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd >= 0 && inotify_add_watch(fd, path, IN_DELETE) >= 0 &&
        (server->deletions =
             event_new(server->node->base, fd, EV_READ | EV_PERSIST, on_deletion, server)))
        event_add(server->deletions, NULL);
    else
        pin_close(&fd);
}

/* Users may enter the folder but not read it, or they could lock it against the next daemon. */
static int mark_as_systems(int dir)
{
    record_remove_link(dir, PIN_SYSTEM_MARK);
    int mark = openat(dir, PIN_SYSTEM_MARK,
                      O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (mark < 0)
        return -1;
    futimens(mark, NULL); /* clients keep waiting while the socket is being replaced */
    close(mark);
    return fchmod(dir, 0711);
}

static int start_listening(struct server *server, struct pin_error *err)
{
    struct event_base *base = server->node->base;
    struct sockaddr_un address = pin_rundir_socket(server->dir);
    bool system = server->node->config.system;
    if (system && mark_as_systems(server->dir) < 0)
        return pin_fail_errno(err, "cannot open its folder to all users");
    unlinkat(server->dir, PIN_SOCKET_NAME, 0);
    /* Not chmod afterwards: waiters are already trying to connect. */
    mode_t mask = umask(system ? 0 : 077);
    server->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (server->socket >= 0 &&
        (bind(server->socket, (struct sockaddr *)&address, sizeof address) < 0 ||
         listen(server->socket, SOMAXCONN) < 0))
        pin_close(&server->socket);
    umask(mask);
    if (server->socket < 0)
        return pin_fail_errno(err, "cannot make its socket");
    watch_for_deletions(server);
    server->arrivals = event_new(base, server->socket, EV_READ | EV_PERSIST, on_arrival, server);
    server->resume = evtimer_new(base, on_resume, server);
    if (!server->arrivals || !server->resume || event_add(server->arrivals, NULL) < 0)
        return pin_fail_memory(err);
    return 0;
}

struct server *server_create(struct node *node, int dir, struct pin_error *err)
{
    struct server *server = pin_calloc(1, sizeof *server, err);
    if (!server)
        return NULL;
    *server = (struct server){.node = node, .dir = dir, .socket = -1, .clients.node = node};
    if (start_listening(server, err) == 0)
        return server;
    server_destroy(server);
    return NULL;
}

void server_destroy(struct server *server)
{
    if (!server)
        return;
    if (server->arrivals)
        event_free(server->arrivals);
    if (server->socket >= 0) {
        utimensat(server->dir, PIN_SYSTEM_MARK, NULL, AT_SYMLINK_NOFOLLOW);
        unlinkat(server->dir, PIN_SOCKET_NAME, 0);
        close(server->socket);
    }
    clients_clear(&server->clients);
    if (server->deletions) {
        int fd = event_get_fd(server->deletions);
        event_free(server->deletions);
        close(fd);
    }
    if (server->resume)
        event_free(server->resume);
    free(server);
}
