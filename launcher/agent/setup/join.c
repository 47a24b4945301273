#include "launcher/agent/setup/join.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "libpin/client/rundir.h"

struct join {
    int dir;
    struct sockaddr_un address;
    char *request;
    char reply[2 * PATH_MAX];
};

bool join_is_wanted(const struct pin_ask *ask)
{
    if (!ask || !ask->granted || ask->pretend || ask->request->memory == 0 || ask->request->yields)
        return false;
    json_object *answer = pin_get(ask->reply.body, "memory_cgroup");
    return ask->reply.body && (!answer || json_object_get_string_len(answer) > 0);
}

struct join *join_prepare(const struct pin_ask *ask)
{
    struct pin_rundir dir;
    if (!join_is_wanted(ask) || pin_rundir_open(&dir, PIN_RUNDIR_PREFERRED, NULL) < 0)
        return NULL;
    json_object *request = must(PIN_REQUEST("join", {"key", pin_json_text(ask->key)}));
    struct join *join = xcalloc(1, sizeof *join);
    join->dir = dir.fd;
    join->address = pin_rundir_socket(dir.fd);
    join->request = xformat("%s\n", json_object_to_json_string(request));
    json_object_put(request);
    return join;
}

void join_ask(struct join *join)
{
    static const struct timeval patience = {.tv_sec = PIN_CALL_TIMEOUT_MS / 1000};
    int fd = join ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(fd, (struct sockaddr *)&join->address, sizeof join->address) == 0 &&
        send(fd, join->request, strlen(join->request), MSG_NOSIGNAL) > 0)
        recv(fd, join->reply, sizeof join->reply - 1, 0);
    close(fd);
}

void join_finish(struct join *join, struct pin_ask *ask)
{
    if (!join)
        return;
    json_object *reply = pin_json_parse(join->reply, strcspn(join->reply, "\n"), NULL);
    json_object_object_add(ask->reply.body, "memory_cgroup",
                           must(pin_json_text(pin_get_text(reply, "memory_cgroup", NULL))));
    json_object_put(reply);
    close(join->dir);
    free(join->request);
    free(join);
}
