#include "tests/fuzz/pind.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/ledger/store.h"
#include "daemon/requests/handlers.h"

enum { MOST_JOBS = 32 };

static char path[PATH_MAX];
static int folder;
static struct event_base *base;
static struct node node;
static bool running;
static int lifelines[MOST_JOBS];
static size_t njobs;

static void remove_files(const char *name)
{
    DIR *dir = must(fdopendir(openat(folder, name, O_RDONLY | O_DIRECTORY)));
    for (struct dirent *file; (file = readdir(dir));) {
        if (file->d_type != DT_DIR)
            unlinkat(dirfd(dir), file->d_name, 0);
    }
    closedir(dir);
}

static void remove_folder(void)
{
    unlinkat(folder, STORE_FOLDER, AT_REMOVEDIR);
    rmdir(path);
}

int pind_folder(void)
{
    if (base)
        return folder;
    snprintf(path, sizeof path, "%s/pin-fuzz.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(path) || (folder = open(path, O_RDONLY | O_DIRECTORY)) < 0 ||
        mkdirat(folder, STORE_FOLDER, 0700) < 0)
        die("cannot make a folder");
    atexit(remove_folder);
    event_base_priority_init(base = must(event_base_new()), PRIORITIES);
    return folder;
}

static void stop(void)
{
    node.topo = NULL; /* it is kept for the next */
    if (running)
        node_clear(&node);
    running = false;
}

int pind_start(void)
{
    static const struct config config = {
        .system = true, .private_locks = true, .max_cores = 10, .max_connections = 4};
    struct pin_error err;
    int dir = pind_folder();
    stop();
    running = true;
    return node_init(&node, base, fuzz_machine(), &config, dir, &err);
}

void pind_end_job(void)
{
    if (njobs == 0)
        return;
    close(lifelines[0]);
    memmove(lifelines, lifelines + 1, --njobs * sizeof *lifelines);
}

void pind_hold(int lifeline)
{
    if (njobs == MOST_JOBS)
        pind_end_job();
    lifelines[njobs++] = lifeline;
}

void pind_ask(uid_t uid, pid_t pid, const char *line)
{
    struct exchange exchange = {.peer = {pid, uid, 0}, .connection = folder, .fds = {-1, -1}};
    event_base_loop(base, EVLOOP_NONBLOCK);
    json_object *reply = must(dispatch_request(&node, line, strlen(line), &exchange));
    if (pin_get(reply, "placement")) {
        struct pin_placement placement;
        int result = pin_placement_from_json(&placement, pin_get(reply, "placement"), NULL);
        assert(result == 0);
        pin_placement_clear(&placement);
    }
    assert(!strchr(pin_json_line(reply), '\n'));
    fuzz_reply(reply);
    if (exchange.fds[PIN_FD_LIFELINE] >= 0)
        pind_hold(exchange.fds[PIN_FD_LIFELINE]);
    pin_close(&exchange.fds[PIN_FD_LOCKS]);
}

void pind_clear(void)
{
    stop();
    while (njobs > 0)
        pind_end_job();
    remove_files(STORE_FOLDER);
    remove_files(".");
}
