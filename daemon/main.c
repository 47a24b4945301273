/* pind's start: locking its folder, detaching from the client, and the event loop. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/accounts/accounts.h"
#include "daemon/host/gpu_use.h"
#include "daemon/inherited.h"
#include "daemon/ledger/store.h"
#include "daemon/node/config.h"
#include "daemon/node/favour.h"
#include "daemon/requests/server.h"
#include "daemon/util/log.h"
#include "libpin/client/rundir.h"
#include "libpin/sys/proc.h"

/* Keeps nothing of the client's: a lifeline or a pipe would stay open as long as the daemon. */
static int detach(struct pin_error *err)
{
    pid_t child = fork();
    if (child < 0)
        return pin_fail_errno(err, "cannot fork");
    if (child > 0)
        _exit(EXIT_SUCCESS);
    setsid();
    if (pin_proc_close_from(STDERR_FILENO + 1) < 0)
        return pin_fail_errno(err, "cannot list /proc/self/fd");
    if (!freopen("/dev/null", "w", stdout))
        return pin_fail_errno(err, "cannot open /dev/null");
    inherited_reset();
    return STDIN_FILENO;
}

/* The system daemon changes its folder's mode, so it must refuse a folder such as /tmp. */
static bool is_in_other_use(const struct pin_rundir *dir)
{
    if (!dir->chosen || dir->system ||
        fstatat(dir->fd, STORE_FOLDER, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
        return false;
    struct dirent **files;
    int count = scandirat(dir->fd, ".", &files, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(files[i]);
    if (count >= 0)
        free(files);
    return count > 2;
}

static int lock_folder(bool system, struct pin_error *err)
{
    struct pin_rundir dir;
    if (pin_rundir_open(&dir, system ? PIN_RUNDIR_SYSTEM : PIN_RUNDIR_OWN, err) < 0)
        return -1;
    if (system && is_in_other_use(&dir)) {
        pin_close(&dir.fd);
        return pin_fail(err, PIN_INVALID,
                        "PIND_DIR %s holds other files; name a new or an empty folder", dir.path);
    }
    int lock = pin_rundir_lock(&dir);
    pin_close(&dir.fd);
    if (lock >= 0)
        return lock;
    if (errno != EWOULDBLOCK)
        return pin_fail_errno(err, "cannot lock %s", dir.path);
    return pin_fail(err, PIN_INVALID, "another pind already serves %s; 'pinctl shutdown' stops it",
                    dir.path);
}

/* Closing stderr, the client's pipe, tells the client that the socket is ready. */
static int log_to_folder(int dir, struct pin_error *err)
{
    unlinkat(dir, "log", 0); /* it could be a link */
    int log = openat(dir, "log", O_WRONLY | O_CREAT | O_EXCL, 0600);
    int result = log < 0 || dup2(log, STDERR_FILENO) < 0 || chdir("/") < 0
                     ? pin_fail_errno(err, "cannot write its log")
                     : 0;
    pin_close(&log);
    return result;
}

static void on_stop_signal(evutil_socket_t signal, short what, void *base)
{
    (void)signal, (void)what;
    event_base_loopbreak(base);
}

/* The accounts look at the ledger each time the daemon is about to sleep, so no change escapes. */
static int dispatch(struct node *node)
{
    int result;
    do {
        accounts_follow(node->accounts);
        result = event_base_loop(node->base, EVLOOP_ONCE);
    } while (result == 0 && !event_base_got_break(node->base) && !event_base_got_exit(node->base));
    return result;
}

static int loop(struct node *node, struct pin_error *err)
{
    struct event_base *base = node->base;
    struct event *stops[] = {evsignal_new(base, SIGTERM, on_stop_signal, base),
                             evsignal_new(base, SIGINT, on_stop_signal, base)};
    int result = 0;
    if (!stops[0] || !stops[1] || event_add(stops[0], NULL) < 0 || event_add(stops[1], NULL) < 0 ||
        dispatch(node) < 0)
        result = pin_fail_errno(err, "the event loop failed");
    for (size_t i = 0; i < PIN_COUNT(stops); i++) {
        if (stops[i])
            event_free(stops[i]);
    }
    return result;
}

static int serve_node(struct node *node, int dir, struct pin_error *err)
{
    struct server *server = server_create(node, dir, err);
    if (!server)
        return -1;
    int result = 0;
    if (node->config.on_demand)
        result =
            node_exit_when_idle(node, inherited_idle_seconds(), err) ?: log_to_folder(dir, err);
    if (result == 0) {
        size_t ncores = node->topo->ncores;
        LOG("serving %zu %s%s", ncores, node->backend->core_noun, PIN_PLURAL(ncores));
        if (node->config.on_demand)
            inherited_log_remains();
        result = loop(node, err) ?: server_check(server, err);
    }
    server_destroy(server);
    return result;
}

static int serve(const struct config *config, struct event_base *base, int dir,
                 struct pin_error *err)
{
    struct pin_topo *topo = pin_topo_load(config->topology, err);
    if (!topo)
        return -1;
    struct node node;
    int result = node_init(&node, base, topo, config, dir, err);
    if (result == 0 && config->system) {
        node.accounts = accounts_create(base, &node.ledger, dir, config->state_dir ?: ".", err);
        result = node.accounts ? 0 : -1;
    }
    if (result == 0)
        result = (node.favour = favour_create(&node, dir, err)) ? serve_node(&node, dir, err) : -1;
    favour_destroy(node.favour);
    accounts_destroy(node.accounts);
    node_clear(&node);
    return result;
}

static int run(const struct config *config, struct pin_error *err)
{
    int dir = config->on_demand ? detach(err) : lock_folder(config->system, err);
    if (dir < 0)
        return -1;
    struct event_base *base = event_base_new();
    int result = base && event_base_priority_init(base, PRIORITIES) == 0
                     ? serve(config, base, dir, err)
                     : pin_fail_errno(err, "cannot make an event loop");
    if (base)
        event_base_free(base);
    close(dir);
    return result;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--gpu-use") == 0)
        return gpu_use_main();
    struct config config = config_parse(argv + (argc > 0));

    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    pin_raise_limit(RLIMIT_NOFILE);
    /* hwloc's plugins take longer to load than all the rest, and Pin uses none. */
    setenv("HWLOC_PLUGINS_PATH", "", 1);

    struct pin_error err;
    if (run(&config, &err) == 0)
        return EXIT_SUCCESS;
    LOG("%s", pin_make_printable(err.text));
    return EXIT_FAILURE;
}
