#include "launcher/agent/wireup/pmi_channel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/agent/wireup/loopback.h"
#include "libpin/sys/proc.h"

/* Linux 4.18 has no event for the end of a process that is not one's child. */
enum { WATCH_MS = 500 };

/* For one pmi_channel_catch_up(), so that a rank that never stops writing cannot hold it up. */
enum { MAX_READS = 16 };

struct connection {
    struct pmi_channel *channel;
    struct event *readable;
    struct evbuffer *input;
    LIST_ENTRY(connection) link;
};

/* The process that has joined. A wrapper shares the inherited socket and keeps it open, so there it
 * is known by its pid. At a port it has a connection of its own. */
struct mpi_process {
    pid_t pid;
    struct connection *connection;
    /* It has asked more than init. A script may send each request from another subshell. */
    bool is_watched;
};

struct pmi_channel {
    struct event_base *base;
    struct pmi *pmi;
    size_t local_rank;
    struct loopback_listener listener;
    LIST_HEAD(, connection) connections;
    struct connection *last_sender; /* the last that sent a request, or NULL */
    pid_t sender;                   /* of that request; 0 at a port */
    struct mpi_process process;
    struct event *watch;
};

/* Its parent may be slow to reap it. The first thread is also a zombie after pthread_exit(). */
static bool has_ended(pid_t pid)
{
    struct pin_proc proc;
    if (pin_proc_read(pid, &proc) == 0)
        return proc.state == 'Z' && proc.nthreads <= 1;
    return kill(pid, 0) < 0 && errno == ESRCH;
}

static bool is_a_rank_itself(pid_t pid)
{
    return getpgid(pid) == pid && pin_proc_parent(pid) == getpid();
}

static void lose_process(struct pmi_channel *channel)
{
    channel->process = (struct mpi_process){0};
    pmi_disconnect(channel->pmi, channel->local_rank);
}

static void on_watch(void *context)
{
    struct pmi_channel *channel = context;
    pid_t pid = channel->process.pid;
    if (!channel->process.is_watched)
        return;
    if (!has_ended(pid)) {
        timer_start(channel->watch, WATCH_MS);
        return;
    }
    pmi_channel_catch_up(channel);
    if (channel->process.pid == pid)
        lose_process(channel);
}

/* After the requests of `sender`, which is 0 at a port. */
static void track_process(struct connection *connection, pid_t sender)
{
    struct pmi_channel *channel = connection->channel;
    struct mpi_process *process = &channel->process;
    if (!pmi_has_joined(channel->pmi, channel->local_rank)) {
        *process = (struct mpi_process){0};
        return;
    }
    bool is_known = process->pid || process->connection;
    if (!is_known) {
        *process = (struct mpi_process){.pid = sender, .connection = sender ? NULL : connection};
        return;
    }
    if (!sender || sender != process->pid || process->is_watched)
        return;
    process->is_watched = true;
    if (!is_a_rank_itself(sender))
        timer_start(channel->watch, WATCH_MS);
}

static void close_connection(struct connection *connection)
{
    struct pmi_channel *channel = connection->channel;
    LIST_REMOVE(connection, link);
    if (channel->last_sender == connection)
        channel->last_sender = NULL;
    if (channel->process.connection == connection)
        lose_process(channel);
    event_close(&connection->readable);
    evbuffer_free(connection->input);
    free(connection);
}

/* Who sent the next bytes: 0 if unknown, -1 if there are none. No read mixes two senders. */
static pid_t peek_at_sender(int fd)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(fd, &message, MSG_PEEK);
    if (got < 0 && errno == EAGAIN)
        return -1;
    struct ucred sender = {0};
    if (got > 0 && CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    return sender.pid;
}

/* Returns whether there may be more. If not, it may have freed the connection. */
static bool read_requests(struct connection *connection)
{
    struct pmi_channel *channel = connection->channel;
    int fd = event_get_fd(connection->readable);
    pid_t sender = peek_at_sender(fd);
    if (sender < 0)
        return false;
    if (buffer_read(connection->input, fd) <= 0) {
        close_connection(connection);
        return false;
    }
    const struct mpi_process *process = &channel->process;
    if (process->is_watched && sender != process->pid && has_ended(process->pid))
        lose_process(channel);
    channel->last_sender = connection;
    channel->sender = sender;
    if (pmi_receive(channel->pmi, channel->local_rank, connection->input) < 0) {
        close_connection(connection);
        return false;
    }
    track_process(connection, sender);
    return true;
}

static void on_readable(void *connection)
{
    read_requests(connection);
}

void pmi_channel_catch_up(struct pmi_channel *channel)
{
    for (struct connection *next = LIST_FIRST(&channel->connections), *connection;
         (connection = next);) {
        next = LIST_NEXT(connection, link);
        for (int reads = 0; reads < MAX_READS && read_requests(connection);)
            reads++;
    }
}

static void add_connection(struct pmi_channel *channel, int fd)
{
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->channel = channel;
    connection->readable = watch_new(channel->base, fd, EV_READ, on_readable, connection);
    connection->input = must(evbuffer_new());
    LIST_INSERT_HEAD(&channel->connections, connection, link);
    event_add(connection->readable, NULL);
}

/* Root is admitted for sudo. A script's previous program must be seen to end first. */
static void on_accept(void *context, int fd, enum caller caller)
{
    if (caller != CALLER_OWN_USER && caller != CALLER_ROOT) {
        close(fd);
        return;
    }
    pmi_channel_catch_up(context);
    add_connection(context, fd);
}

struct pmi_channel *pmi_channel_create(struct event_base *base, struct pmi *pmi, size_t local_rank)
{
    struct pmi_channel *channel = xcalloc(1, sizeof *channel);
    *channel = (struct pmi_channel){.base = base,
                                    .pmi = pmi,
                                    .local_rank = local_rank,
                                    .listener = {on_accept, channel},
                                    .watch = timer_new(base, on_watch, channel)};
    return channel;
}

int pmi_channel_open_socket(struct pmi_channel *channel)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    add_connection(channel, ends[0]);
    return ends[1];
}

int pmi_channel_open_port(struct pmi_channel *channel)
{
    return loopback_listen(channel->base, &channel->listener);
}

pid_t pmi_channel_sender(const struct pmi_channel *channel)
{
    return channel->sender;
}

/* The socket's buffer holds any reply, as a rank waits for each before it asks again. */
void pmi_channel_send(const struct pmi_channel *channel, const char *reply)
{
    if (channel->last_sender)
        send(event_get_fd(channel->last_sender->readable), reply, strlen(reply), MSG_NOSIGNAL);
}
