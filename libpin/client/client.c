#include "libpin/client/client.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "libpin/client/rundir.h"
#include "libpin/client/start.h"

enum {
    MOMENT_MS = 20,
    LEAST_TRIES = 4, /* a lost connection, the system's daemon, one's own, and a new one */
    RESTART_MS = 2000,
    RETRY_MICROSECONDS = 1000,
    READ_SIZE = 16384,
};

/* How one attempt at a call ended. FAILED comes with an error. */
enum outcome { FAILED = -1, DONE, ABSENT, DROPPED, SILENT };

enum mode { START_IF_ABSENT, ONLY_IF_RUNNING, ONLY_SYSTEM, NO_REPLY };

struct call {
    struct pin_rundir dir;
    const char *line;
    enum mode mode;
    int *pending; /* NULL if the call may block */
    struct pin_reply *reply;
    struct pin_error *err;
};

static struct ucred peer_of(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

pid_t pin_daemon_pid(int connection)
{
    return peer_of(connection).pid;
}

static int patience_ms(const struct call *call)
{
    return call->pending ? MOMENT_MS : PIN_CALL_TIMEOUT_MS;
}

static int fail_timeout(const struct call *call)
{
    pid_t pid = pin_daemon_pid(call->pending ? *call->pending : call->reply->connection);
    if (call->dir.system)
        return pin_fail(
            call->err, PIN_UNREACHABLE,
            "the system's pind did not answer; have root restart it, which harms no job");
    if (pid > 0)
        return pin_fail(call->err, PIN_UNREACHABLE,
                        "pind did not answer; end it with 'kill -9 %d', which harms "
                        "no job, and the next launch starts a new one",
                        pid);
    return pin_fail(call->err, PIN_UNREACHABLE,
                    "pind did not answer; end the one that 'fuser %s' shows, which "
                    "harms no job, and the next launch starts a new one",
                    call->dir.path);
}

static enum outcome from_errno(const struct call *call)
{
    if (errno == ENOENT || errno == ECONNREFUSED)
        return ABSENT;
    if (errno == EPIPE || errno == ECONNRESET || errno == EINTR)
        return DROPPED;
    if (errno == EAGAIN)
        return SILENT;
    return pin_fail(call->err, PIN_UNREACHABLE, "cannot reach pind in %s: %s", call->dir.path,
                    strerror(errno));
}

static int set_timeout(int fd, int option, int ms)
{
    struct timeval timeout = {ms / 1000, ms % 1000 * 1000};
    return setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof timeout);
}

/* Once it is connected, a long request or reply may take its time. */
static enum outcome connect_to_daemon(const struct call *call)
{
    int fd = call->reply->connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = pin_rundir_socket(call->dir.fd);
    if (fd < 0 || set_timeout(fd, SO_SNDTIMEO, patience_ms(call)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        set_timeout(fd, SO_SNDTIMEO, PIN_CALL_TIMEOUT_MS) < 0 ||
        set_timeout(fd, SO_RCVTIMEO, PIN_CALL_TIMEOUT_MS) < 0)
        return from_errno(call);
    uid_t uid = peer_of(fd).uid;
    if (uid != geteuid() && uid != 0)
        return pin_fail(call->err, PIN_INVALID,
                        "the pind in %s is another user's (uid %u); set PIND_DIR to a folder of "
                        "your own",
                        call->dir.path, uid);
    return DONE;
}

static enum outcome send_text(const struct call *call, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t sent = send(call->reply->connection, text, left, MSG_NOSIGNAL);
        if (sent < 0)
            return from_errno(call);
        text += sent;
        left -= (size_t)sent;
    }
    return DONE;
}

static ssize_t receive_with_fds(struct pin_reply *reply, char *bytes, size_t size)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof reply->fds)];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof reply->fds)};
    ssize_t length;
    while ((length = recvmsg(reply->connection, &message, MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR)
        continue;
    if (length > 0 && CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(reply->fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    if (length > 0 && (message.msg_flags & MSG_CTRUNC)) {
        errno = EMFILE;
        return -1;
    }
    return length;
}

static enum outcome receive_reply(const struct call *call)
{
    char *text = NULL;
    size_t length = 0;
    enum outcome outcome = DONE;
    while (outcome == DONE && (length == 0 || text[length - 1] != '\n')) {
        char *longer = realloc(text, length + READ_SIZE);
        if (!longer) {
            outcome = pin_fail_memory(call->err);
            break;
        }
        text = longer;
        ssize_t got = receive_with_fds(call->reply, text + length, READ_SIZE);
        if (got > 0)
            length += (size_t)got;
        else
            outcome = got == 0 ? DROPPED : from_errno(call);
    }
    struct pin_error fault;
    if (outcome == DONE && !(call->reply->body = pin_json_parse(text, length, &fault)))
        outcome = fault.code == PIN_SYSTEM
                      ? pin_fail_memory(call->err)
                      : pin_fail(call->err, PIN_UNREACHABLE, "the reply of pind in %s is not JSON",
                                 call->dir.path);
    free(text);
    return outcome;
}

static enum outcome await_reply(const struct call *call)
{
    struct pollfd reply = {.fd = call->reply->connection, .events = POLLIN};
    if (!call->pending || poll(&reply, 1, MOMENT_MS) > 0)
        return receive_reply(call);
    *call->pending = call->reply->connection;
    call->reply->connection = -1;
    return SILENT;
}

static enum outcome attempt(const struct call *call)
{
    pin_reply_clear(call->reply);
    if (call->pending && *call->pending >= 0) {
        call->reply->connection = *call->pending;
        *call->pending = -1;
        return await_reply(call);
    }
    enum outcome outcome = connect_to_daemon(call);
    if (outcome == DONE)
        outcome = send_text(call, call->line);
    if (outcome == DONE)
        outcome = send_text(call, "\n");
    /* A daemon that hangs up early may have said why. */
    bool was_cut_off = outcome == DROPPED && errno == EPIPE;
    if ((outcome == DONE || was_cut_off) && call->mode != NO_REPLY)
        outcome = await_reply(call);
    return outcome;
}

/* Returns 1 if it started one, and 0 if a daemon is already on its way in or out. */
static int start_unless_locked(const struct call *call)
{
    int lock = pin_rundir_lock(&call->dir);
    int result = 0;
    if (lock >= 0)
        result = pin_start_daemon(lock, PIN_CALL_TIMEOUT_MS, call->err) < 0 ? -1 : 1;
    else if (errno != EWOULDBLOCK)
        result = pin_fail_errno(call->err, "cannot lock %s", call->dir.path);
    pin_close(&lock);
    return result;
}

/* A system daemon that is being restarted is worth a short wait: it knows the queue and the
 * reservations, and one of the user's own would not. */
static enum outcome attempt_across_restart(const struct call *call)
{
    int64_t deadline = pin_now() + RESTART_MS;
    enum outcome outcome;
    while ((outcome = attempt(call)) == ABSENT && call->dir.system && call->mode != NO_REPLY &&
           pin_now() < deadline && pin_rundir_expects_restart(&call->dir))
        usleep(10 * RETRY_MICROSECONDS);
    return outcome;
}

static int do_without_system(struct call *call)
{
    if (call->dir.chosen)
        return pin_fail(call->err, PIN_UNREACHABLE,
                        "the system's pind in %s is not running; have root start it",
                        call->dir.path);
    pin_close(&call->dir.fd);
    return pin_rundir_open(&call->dir, PIN_RUNDIR_OWN, call->err);
}

/* What to do when no daemon answers: fall back on the user's own, or start that. */
static int find_other_daemon(struct call *call)
{
    int started = call->dir.system ? do_without_system(call) : start_unless_locked(call);
    if (started == 0)
        usleep(RETRY_MICROSECONDS);
    return started < 0 ? -1 : 0;
}

static bool accepts_no_daemon(const struct call *call)
{
    bool may_fall_back = call->dir.system && !call->dir.chosen && call->mode != ONLY_SYSTEM;
    return call->mode != START_IF_ABSENT && !may_fall_back;
}

static int call_with_retries(struct call *call)
{
    if (call->mode == ONLY_SYSTEM && !call->dir.system && !call->dir.chosen)
        return 0;
    int64_t deadline = pin_now() + patience_ms(call);
    for (int tries = 1;; tries++) {
        enum outcome outcome = attempt_across_restart(call);
        if (outcome == FAILED)
            return -1;
        if (outcome == DONE || (outcome == ABSENT && accepts_no_daemon(call)))
            return 0;
        if (outcome == SILENT || (tries >= LEAST_TRIES && pin_now() > deadline)) {
            fail_timeout(call);
            return call->pending ? PIN_UNANSWERED : -1;
        }
        if (outcome == DROPPED)
            usleep(RETRY_MICROSECONDS);
        else if (find_other_daemon(call) < 0)
            return -1;
    }
}

static int call_daemon(json_object *request, enum mode mode, int *pending, struct pin_reply *reply,
                       struct pin_error *err)
{
    *reply = PIN_NO_REPLY;
    struct call call = {.dir.fd = -1,
                        .line = pin_json_line(request),
                        .mode = mode,
                        .pending = pending,
                        .reply = reply,
                        .err = err};
    int result =
        call.line ? pin_rundir_open(&call.dir, PIN_RUNDIR_PREFERRED, err) : pin_fail_memory(err);
    if (call.line && result == 0)
        result = call_with_retries(&call);
    if (result < 0 && pending)
        pin_close(pending);
    if (result == 0 && reply->body)
        result = pin_message_check(reply->body, err);
    if (result == 0)
        result = pin_error_from_json(reply->body, err);
    pin_close(&call.dir.fd);
    json_object_put(request);
    return result;
}

int pin_call(json_object *request, struct pin_reply *reply, struct pin_error *err)
{
    return call_daemon(request, START_IF_ABSENT, NULL, reply, err);
}

int pin_call_running(json_object *request, struct pin_reply *reply, struct pin_error *err)
{
    return call_daemon(request, ONLY_IF_RUNNING, NULL, reply, err);
}

int pin_call_system(json_object *request, struct pin_reply *reply, struct pin_error *err)
{
    return call_daemon(request, ONLY_SYSTEM, NULL, reply, err);
}

int pin_call_nonblocking(json_object *request, int *pending, struct pin_reply *reply,
                         struct pin_error *err)
{
    return call_daemon(request, START_IF_ABSENT, pending, reply, err);
}

int pin_call_running_nonblocking(json_object *request, int *pending, struct pin_reply *reply,
                                 struct pin_error *err)
{
    return call_daemon(request, ONLY_IF_RUNNING, pending, reply, err);
}

json_object *pin_call_status(struct pin_error *err)
{
    struct pin_reply reply;
    json_object *status = NULL;
    if (pin_call(PIN_REQUEST("status", {0}), &reply, err) == 0)
        status = json_object_get(reply.body);
    pin_reply_clear(&reply);
    return status;
}

void pin_notify(json_object *request)
{
    struct pin_reply reply;
    call_daemon(request, NO_REPLY, &(int){-1}, &reply, NULL);
    pin_reply_clear(&reply);
}

void pin_reply_clear(struct pin_reply *reply)
{
    json_object_put(reply->body);
    /* The locks go first: when the lifeline closes, the cores must really be free. */
    pin_close(&reply->fds[PIN_FD_LOCKS]);
    pin_close(&reply->fds[PIN_FD_LIFELINE]);
    pin_close(&reply->connection);
    *reply = PIN_NO_REPLY;
}
