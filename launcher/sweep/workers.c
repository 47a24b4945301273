#include "launcher/sweep/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/sweep/worker.h"
#include "launcher/util/exit.h"
#include "libpin/sys/proc.h"

struct child {
    const struct uplink *up;
    uint32_t number; /* the head's for this worker */
    pid_t pid;
    int socket; /* the link's */
    struct link *link;
    LIST_ENTRY(child) others;
};

static LIST_HEAD(, child) children;

/* A worker uses the agent's code for claims and streams, which speaks of a job's ranks. */
static enum frame_type of_worker(enum frame_type type)
{
    static const enum frame_type types[FRAME_TYPES] = {[FRAME_WAITING] = FRAME_WORKER_WAITING,
                                                       [FRAME_FAILED] = FRAME_WORKER_FAILED,
                                                       [FRAME_STDOUT] = FRAME_TASK_STDOUT,
                                                       [FRAME_STDERR] = FRAME_TASK_STDERR};
    return types[type] ?: type;
}

static void pass_up(void *context, const struct frame *frame)
{
    const struct child *child = context;
    if (frame->type == FRAME_WORKER_LEAVING)
        shutdown(child->socket, SHUT_WR);
    else
        uplink_send_joined(child->up, of_worker(frame->type), child->number, NULL, frame->body,
                           frame->length);
}

static void report_closed(const struct uplink *up, uint32_t number, bool killed)
{
    uplink_send(up, FRAME_WORKER_CLOSED, number,
                must(PIN_OBJECT({"killed", pin_json_bool(killed)})));
}

static void on_gone(void *context, const char *why)
{
    (void)why;
    struct child *child = context;
    int status = 0;
    link_destroy(child->link);
    waitpid(child->pid, &status, 0);
    report_closed(child->up, child->number, status != 0);
    LIST_REMOVE(child, others);
    free(child);
}

/* What exec would close: while a worker held the agent's links, nobody would notice them break. */
static void close_agents_descriptors(int but)
{
    DIR *all = opendir("/proc/self/fd");
    if (!all)
        die("cannot start a worker");
    for (int fd; (fd = pin_proc_next(all));) {
        if (fd != but && fd != dirfd(all) && (fcntl(fd, F_GETFD) & FD_CLOEXEC))
            close(fd);
    }
    closedir(all);
}

static struct child *open_worker(struct event_base *base, const struct uplink *up,
                                 struct part *part, uint32_t number)
{
    static const struct link_calls calls = {pass_up, on_gone};
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid == 0) {
        close_agents_descriptors(ends[1]);
        worker_run(ends[1], part, up);
    }
    pin_close(&ends[1]);
    if (pid < 0) {
        char *text = xformat("cannot start a task: %s; see 'ulimit -a'", strerror(errno));
        uplink_send(up, FRAME_WORKER_FAILED, number,
                    must(PIN_OBJECT({"status", pin_json_int(EXIT_LAUNCHER)},
                                    {"text", pin_json_text(text)})));
        report_closed(up, number, false);
        free(text);
        pin_close(&ends[0]);
        return NULL;
    }
    struct child *child = xcalloc(1, sizeof *child);
    *child = (struct child){.up = up,
                            .number = number,
                            .pid = pid,
                            .socket = ends[0],
                            .link = link_create(base, ends[0], ends[0], NULL, &calls, child)};
    LIST_INSERT_HEAD(&children, child, others);
    return child;
}

static void pass_down(const struct child *child, struct frame frame)
{
    frame.json = NULL; /* the body is still there */
    link_send(child->link, &frame);
}

void workers_receive(struct event_base *base, const struct uplink *up, struct part *part,
                     const struct frame *frame)
{
    struct child *child;
    LIST_FOREACH (child, &children, others) {
        if (frame->type == FRAME_SIGNAL)
            pass_down(child, *frame);
        else if (child->number == frame->arg)
            break;
    }
    if (!child && frame->type == FRAME_WORKER_CLAIM && part_can_run(part, up))
        child = open_worker(base, up, part, frame->arg);
    if (child)
        pass_down(child, *frame);
}
