#include "launcher/sweep/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/sweep/worker.h"
#include "launcher/util/exit.h"
#include "libpin/sys/proc.h"

struct workers_member {
    struct workers *workers;
    uint32_t number; /* the head's for this worker */
    pid_t pid;
    int socket; /* the link's */
    struct link *link;
    LIST_ENTRY(workers_member) others;
};

static void pass_up(void *context, const struct frame *frame)
{
    const struct workers_member *member = context;
    if (frame->type == FRAME_WORKER_CLOSED)
        shutdown(member->socket, SHUT_WR);
    else
        uplink_send_joined(member->workers->up,
                           frame->type == FRAME_FAILED ? FRAME_WORKER_FAILED : frame->type,
                           member->number, NULL, frame->body, frame->length);
}

static void report_closed(const struct workers *workers, uint32_t number, bool killed)
{
    uplink_send(workers->up, FRAME_WORKER_CLOSED, number,
                must(PIN_OBJECT({"killed", pin_json_bool(killed)})));
}

static void on_gone(void *context, const char *why)
{
    (void)why;
    struct workers_member *member = context;
    int status = 0;
    link_destroy(member->link);
    waitpid(member->pid, &status, 0);
    report_closed(member->workers, member->number, status != 0);
    LIST_REMOVE(member, others);
    free(member);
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

static struct workers_member *open_worker(struct workers *workers, uint32_t number)
{
    static const struct link_calls calls = {pass_up, on_gone};
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid == 0) {
        close_agents_descriptors(ends[1]);
        worker_run(ends[1], workers->part, workers->up);
    }
    pin_close(&ends[1]);
    if (pid < 0) {
        char *text = xformat("cannot start a task: %s; see 'ulimit -a'", strerror(errno));
        uplink_send(workers->up, FRAME_WORKER_FAILED, number,
                    must(PIN_OBJECT({"status", pin_json_int(EXIT_LAUNCHER)},
                                    {"text", pin_json_text(text)})));
        report_closed(workers, number, false);
        free(text);
        pin_close(&ends[0]);
        return NULL;
    }
    struct workers_member *member = xcalloc(1, sizeof *member);
    *member = (struct workers_member){
        .workers = workers,
        .number = number,
        .pid = pid,
        .socket = ends[0],
        .link = link_create(workers->base, ends[0], ends[0], NULL, &calls, member)};
    LIST_INSERT_HEAD(&workers->members, member, others);
    return member;
}

static void pass_down(const struct workers_member *member, struct frame frame)
{
    frame.json = NULL; /* the body is still there */
    link_send(member->link, &frame);
}

void workers_obey(struct workers *workers, const struct frame *frame)
{
    if (frame->type == FRAME_SIGNAL)
        uplink_send(workers->up, FRAME_SIGNALLED, frame->arg, NULL);
    struct workers_member *member;
    LIST_FOREACH (member, &workers->members, others) {
        if (frame->type == FRAME_SIGNAL)
            pass_down(member, *frame);
        else if (member->number == frame->arg)
            break;
    }
    if (!member && frame->type == FRAME_CLAIM)
        member = open_worker(workers, frame->arg);
    if (member)
        pass_down(member, *frame);
}
