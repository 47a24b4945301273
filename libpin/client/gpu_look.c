#include "libpin/client/gpu_look.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libpin/client/start.h"

enum { READ_SIZE = 16384, DYING_MS = 200 };

/* Returns 0 or an errno. */
static int spawn(pid_t *child, int out)
{
    char path[PATH_MAX];
    const char *argv[] = {pin_find_daemon(path), "--gpu-use", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int problem = posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    if (!problem)
        problem = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_RDWR, 0);
    if (!problem)
        problem = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDIN_FILENO);
    if (!problem)
        problem = posix_spawnp(child, argv[0], &actions, NULL, (char **)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

/* A child that is stuck in the driver does not even die, so it is left behind. */
static void stop(struct pin_gpu_look *look)
{
    struct pollfd hangup = {.fd = look->fd};
    if (poll(&hangup, 1, 0) <= 0)
        kill(look->child, SIGKILL);
    int ready;
    while ((ready = poll(&hangup, 1, DYING_MS)) < 0 && errno == EINTR)
        continue;
    while (ready > 0 && waitpid(look->child, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(look->fd);
    look->child = 0;
}

static int give_up(struct pin_gpu_look *look, const struct pin_error *why, struct pin_error *err)
{
    if (look->child)
        stop(look);
    look->result = PIN_OBJECT({"problem", pin_json_text(why->text)});
    return look->result ? 0 : pin_fail_memory(err);
}

int pin_gpu_look_start(struct pin_gpu_look *look, int timeout_ms, struct pin_error *err)
{
    int ends[2];
    pid_t child;
    pin_gpu_look_clear(look);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return pin_fail_errno(err, "cannot ask who uses the GPUs");
    int problem = spawn(&child, ends[1]);
    close(ends[1]);
    if (!problem) {
        *look =
            (struct pin_gpu_look){child, ends[0], timeout_ms, .deadline = pin_now() + timeout_ms};
        return 0;
    }
    close(ends[0]);
    struct pin_error why;
    pin_fail(&why, PIN_SYSTEM, "cannot start pind: %s; it belongs beside pinrun or on PATH",
             strerror(problem));
    return problem == ENOMEM ? pin_fail_memory(err) : give_up(look, &why, err);
}

static int finish(struct pin_gpu_look *look, struct pin_error *err)
{
    struct pin_error why;
    stop(look);
    if ((look->result = pin_json_parse(look->text, look->length, &why)))
        return 0;
    if (why.code == PIN_SYSTEM)
        return pin_fail_memory(err);
    pin_fail(&why, PIN_SYSTEM, "'pind --gpu-use' has failed; run it to see why");
    return give_up(look, &why, err);
}

static int receive(struct pin_gpu_look *look, struct pin_error *err)
{
    char *longer = realloc(look->text, look->length + READ_SIZE);
    if (!longer)
        return pin_fail_memory(err);
    look->text = longer;
    ssize_t got = read(look->fd, longer + look->length, READ_SIZE);
    if (got <= 0)
        return finish(look, err);
    look->length += (size_t)got;
    return 0;
}

int pin_gpu_look_continue(struct pin_gpu_look *look, bool waits, struct pin_error *err)
{
    while (look->child) {
        int64_t now = pin_now();
        int left = (int)MAX(look->deadline - now, 0);
        if (poll(&(struct pollfd){.fd = look->fd, .events = POLLIN}, 1, waits ? left : 0) > 0) {
            if (receive(look, err) < 0)
                return -1;
        } else if (left == 0) {
            struct pin_error why;
            pin_fail(&why, PIN_SYSTEM, "the GPUs' driver has not answered in %g s; see dmesg",
                     look->timeout_ms / 1000.0);
            return give_up(look, &why, err);
        } else if (!waits) {
            break;
        }
    }
    return 0;
}

void pin_gpu_look_clear(struct pin_gpu_look *look)
{
    if (look->child)
        stop(look);
    free(look->text);
    json_object_put(look->result);
    *look = (struct pin_gpu_look){0};
}

json_object *pin_gpu_find(json_object *object, const char *key, const char *address)
{
    for (size_t i = 0; i < pin_get_length(object, key, NULL); i++) {
        json_object *item = pin_get_item(object, key, i);
        if (strcmp(pin_get_text(item, "address", NULL), address) == 0)
            return item;
    }
    return NULL;
}
