#include "daemon/requests/clients.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/node/limits.h"
#include "daemon/requests/handlers.h"

enum { CLIENT_TIMEOUT_MS = 30000, COSTLY_ANSWER_MS = 20, MOST_HOLDERS_IN_A_ROW = 16 };

/* A user who has connections, or had one a moment ago. */
struct user {
    struct clients *clients;
    uid_t uid;
    size_t nconnections, nbytes;
    LIST_HEAD(, connection) connections;
    /* Those of processes that hold cores come first: a grant idles until its client has heard. */
    STAILQ_HEAD(line, connection) holders, others;
    size_t passes;      /* holders answered while the first of the others has waited */
    struct event *turn; /* a timer, so that other users are answered in between */
    LIST_ENTRY(user) link;
};

struct connection {
    struct user *user;
    struct exchange exchange;
    int64_t deadline;
    struct event *ready;
    struct evbuffer *bytes; /* the request, and then the reply */
    size_t counted;         /* in user->nbytes */
    LIST_ENTRY(connection) link;
    STAILQ_ENTRY(connection) in_line;
};

static int add_for(struct event *event, int64_t ms)
{
    return event_add(event, &(struct timeval){ms / 1000, ms % 1000 * 1000});
}

static int ask_for_turn(struct user *user)
{
    return evtimer_pending(user->turn, NULL) ? 0 : add_for(user->turn, 0);
}

static void close_claim_fds(struct exchange *exchange)
{
    for (size_t i = 0; i < PIN_CLAIM_FDS; i++)
        pin_close(&exchange->fds[i]);
}

static void hang_up(struct connection *connection)
{
    struct user *user = connection->user;
    LIST_REMOVE(connection, link);
    user->nbytes -= connection->counted;
    user->clients->nconnections--;
    if (--user->nconnections == 0)
        ask_for_turn(user); /* on_turn() then frees the user */
    if (connection->ready)
        event_free(connection->ready);
    if (connection->bytes)
        evbuffer_free(connection->bytes);
    close_claim_fds(&connection->exchange);
    if (connection->exchange.shuts_down)
        event_base_loopbreak(user->clients->node->base);
    else
        close(connection->exchange.connection);
    free(connection);
}

/* A new socket always has room for this, so the connection can be closed at once. A job
 * that is in the queue already asks again. */
static void send_refusal(int fd, const struct pin_error *err)
{
    json_object *refusal = pin_message(pin_error_to_json(err));
    pin_json_put(&refusal, "temporary", pin_json_bool(true));
    const char *line = pin_json_line(refusal);
    if (line)
        dprintf(fd, "%s\n", line);
    json_object_put(refusal);
}

static void refuse(struct connection *connection, const struct pin_error *err)
{
    send_refusal(connection->exchange.connection, err);
    hang_up(connection);
}

static int count_bytes(struct connection *connection, struct pin_error *err)
{
    struct user *user = connection->user;
    user->nbytes -= connection->counted;
    connection->counted = evbuffer_get_length(connection->bytes);
    user->nbytes += connection->counted;
    return limits_check_buffered(&user->clients->node->config, user->uid, user->nbytes, err);
}

static void wait_for(struct connection *connection, short what, event_callback_fn callback)
{
    event_assign(connection->ready, connection->user->clients->node->base,
                 connection->exchange.connection, what, callback, connection);
    int64_t left = connection->deadline - pin_now();
    if (left <= 0 || add_for(connection->ready, left) < 0)
        hang_up(connection);
}

static ssize_t send_with_fds(struct exchange *exchange, void *bytes, size_t length)
{
    size_t nfds = 0;
    while (nfds < PIN_CLAIM_FDS && exchange->fds[nfds] >= 0)
        nfds++;
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof exchange->fds)];
    } control = {.space = {0}};
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(nfds * sizeof(int)),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), exchange->fds, nfds * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, length},
                             .msg_iovlen = 1,
                             .msg_control = nfds ? &control : NULL,
                             .msg_controllen = nfds ? CMSG_SPACE(nfds * sizeof(int)) : 0};
    ssize_t sent = sendmsg(exchange->connection, &message, MSG_NOSIGNAL);
    if (sent > 0)
        close_claim_fds(exchange);
    return sent;
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    struct connection *connection = context;
    size_t length = evbuffer_get_length(connection->bytes);
    void *bytes = what & EV_WRITE ? evbuffer_pullup(connection->bytes, -1) : NULL;
    ssize_t sent = bytes ? send_with_fds(&connection->exchange, bytes, length) : -1;
    if (!bytes || (size_t)sent == length || (sent < 0 && errno != EAGAIN)) {
        hang_up(connection);
        return;
    }
    evbuffer_drain(connection->bytes, (size_t)MAX(sent, 0));
    wait_for(connection, EV_WRITE, on_writable);
}

static void answer(struct connection *connection)
{
    struct pin_error err;
    if (count_bytes(connection, &err) < 0) {
        refuse(connection, &err);
        return;
    }
    const char *line = (const char *)evbuffer_pullup(connection->bytes, -1);
    json_object *reply = line ? dispatch_request(connection->user->clients->node, line,
                                                 connection->counted, &connection->exchange)
                              : NULL;
    line = pin_json_line(reply);
    evbuffer_drain(connection->bytes, SIZE_MAX);
    bool buffered = line && evbuffer_expand(connection->bytes, strlen(line) + 1) == 0 &&
                    evbuffer_add(connection->bytes, line, strlen(line)) == 0 &&
                    evbuffer_add(connection->bytes, "\n", 1) == 0;
    json_object_put(reply);
    count_bytes(connection, NULL); /* in full until the last byte is gone, as its memory is */
    if (buffered)
        on_writable(connection->exchange.connection, EV_WRITE, connection);
    else
        hang_up(connection);
}

static void forget(struct user *user)
{
    LIST_REMOVE(user, link);
    event_free(user->turn);
    free(user);
}

/* Threads that claim and release without a pause must not shut out their user's launches. */
static struct line *next_line(struct user *user)
{
    if (STAILQ_EMPTY(&user->others))
        return &user->holders;
    if (!STAILQ_EMPTY(&user->holders) && user->passes++ < MOST_HOLDERS_IN_A_ROW)
        return &user->holders;
    user->passes = 0;
    return &user->others;
}

/* After an expensive answer its user waits equally long, so that the others get at least half of
 * the daemon's time. */
static void on_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct user *user = context;
    struct line *line = next_line(user);
    struct connection *connection = STAILQ_FIRST(line);
    if (!connection) {
        if (user->nconnections == 0)
            forget(user);
        return;
    }
    STAILQ_REMOVE_HEAD(line, in_line);
    clock_t began = clock();
    answer(connection);
    int64_t cost = (clock() - began) / (CLOCKS_PER_SEC / 1000);
    bool rests = cost >= COSTLY_ANSWER_MS && user->uid != 0 && user->clients->node->config.system;
    event_base_update_cache_time(user->clients->node->base);
    add_for(user->turn, rests ? cost : 0);
}

static void line_up(struct connection *connection)
{
    struct user *user = connection->user;
    pid_t pid = connection->exchange.peer.pid;
    bool holds = ledger_next_of_owner(&user->clients->node->ledger, pid, NULL);
    struct line *line = holds ? &user->holders : &user->others;
    STAILQ_INSERT_TAIL(line, connection, in_line);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    struct pin_error err;
    static char chunk[65536];
    ssize_t got = what & EV_READ ? read(fd, chunk, sizeof chunk) : 0;
    bool is_whole = got > 0 && memchr(chunk, '\n', (size_t)got);
    if (got <= 0 || evbuffer_add(connection->bytes, chunk, (size_t)got) < 0 ||
        (is_whole && ask_for_turn(connection->user) < 0))
        hang_up(connection);
    else if (count_bytes(connection, &err) < 0 ||
             limits_check_length(connection->counted, &err) < 0)
        refuse(connection, &err);
    else if (is_whole)
        line_up(connection);
    else
        wait_for(connection, EV_READ, on_readable);
}

static struct user *user_for(struct clients *clients, uid_t uid)
{
    struct user *user;
    LIST_FOREACH (user, &clients->users, link) {
        if (user->uid == uid)
            return user;
    }
    if (!(user = malloc(sizeof *user)))
        return NULL;
    *user = (struct user){.clients = clients,
                          .uid = uid,
                          .holders = STAILQ_HEAD_INITIALIZER(user->holders),
                          .others = STAILQ_HEAD_INITIALIZER(user->others),
                          .turn = evtimer_new(clients->node->base, on_turn, user)};
    if (!user->turn) {
        free(user);
        return NULL;
    }
    LIST_INSERT_HEAD(&clients->users, user, link);
    return user;
}

static struct connection *admit(struct clients *clients, int fd, struct pin_error *err)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0) {
        pin_fail_errno(err, "pind cannot tell who is asking");
        return NULL;
    }
    struct user *user = user_for(clients, peer.uid);
    if (user && limits_check_connection(&clients->node->config, peer.uid, user->nconnections,
                                        clients->nconnections, err) < 0)
        return NULL;
    struct connection *connection = user ? malloc(sizeof *connection) : NULL;
    if (!connection) {
        pin_fail_memory(err);
        return NULL;
    }
    *connection = (struct connection){
        .user = user,
        .exchange = {.peer = peer, .connection = fd, .fds = {-1, -1}},
        .deadline = pin_now() + CLIENT_TIMEOUT_MS,
        .ready = event_new(clients->node->base, fd, EV_READ, on_readable, connection),
        .bytes = evbuffer_new()};
    LIST_INSERT_HEAD(&user->connections, connection, link);
    user->nconnections++;
    clients->nconnections++;
    return connection;
}

void clients_add(struct clients *clients, int fd)
{
    struct pin_error err;
    struct connection *connection = admit(clients, fd, &err);
    if (!connection) {
        send_refusal(fd, &err);
        close(fd);
    } else if (connection->ready && connection->bytes) {
        wait_for(connection, EV_READ, on_readable);
    } else {
        hang_up(connection);
    }
}

void clients_clear(struct clients *clients)
{
    for (struct user *user = LIST_FIRST(&clients->users), *next_user; user; user = next_user) {
        next_user = LIST_NEXT(user, link);
        for (struct connection *each = LIST_FIRST(&user->connections), *next; each; each = next) {
            next = LIST_NEXT(each, link);
            hang_up(each);
        }
        forget(user);
    }
}
