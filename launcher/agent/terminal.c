#include "launcher/agent/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/io/group_signals.h"
#include "launcher/batch/batch.h"
#include "launcher/util/proctree.h"
#include "launcher/util/tty.h"

/* Those of the head's standard streams that are its terminal. Opening /dev/tty would not do for
 * them, as programs such as tmux and gpg need the device's own name. */
static int kept_streams[3] = {-1, -1, -1};

void rank_terminal_keep_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (tty_is_controlling(fd))
            kept_streams[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    }
}

struct rank_terminal *rank_terminal_create(struct event_base *base, json_object *layout,
                                           const struct jobspec *jobspec, const struct uplink *up)
{
    json_object *offer = pin_get(layout, "terminal");
    if (!offer || pin_get_int(offer, "host", JOB_MAX_HOSTS, NULL) != up->host)
        return NULL;
    pid_t group = (pid_t)pin_get_int(offer, "group", INT_MAX, NULL);
    struct rank_terminal *terminal = xcalloc(1, sizeof *terminal);
    *terminal = (struct rank_terminal){
        .up = up,
        .offer = json_object_get(offer),
        .rank = (int)pin_get_int(offer, "rank", JOB_MAX_RANKS, NULL),
        .group = group,
        .guard = {.job = jobspec->id, .terminal = -1, .head = group ? getppid() : 0},
        .base = base,
        .keys = must(evbuffer_new())};
    return terminal;
}

static void on_room(void *context)
{
    struct rank_terminal *terminal = context;
    if (evbuffer_write(terminal->keys, event_get_fd(terminal->writable)) < 0 && errno != EAGAIN)
        evbuffer_drain(terminal->keys, SIZE_MAX);
    if (evbuffer_get_length(terminal->keys) > 0)
        event_add(terminal->writable, NULL);
}

static void apply_offered_settings(const struct rank_terminal *terminal, int fd)
{
    struct termios settings;
    json_object *offered = pin_get(terminal->offer, "settings");
    if (!offered || tcgetattr(fd, &settings) < 0)
        return;
    tty_settings_from_json(&settings, offered);
    tty_set_settings(fd, &settings);
}

/* Returns the rank's end. */
static int open_pty(struct rank_terminal *terminal, struct streams *streams)
{
    int ends[2];
    if (tty_open_pty(ends) < 0)
        return -1;
    terminal->writable = watch_once(terminal->base, ends[0], EV_WRITE, on_room, terminal);
    apply_offered_settings(terminal, ends[1]);
    tty_resize(ends[0], pin_get(terminal->offer, "size"));
    if (streams_add_screen(streams, ends[0]) < 0)
        pin_close(&ends[1]);
    return ends[1];
}

int rank_terminal_connect(struct rank_terminal *terminal, struct streams *streams,
                          struct exec *exec)
{
    struct guard *guard = exec->guard = &terminal->guard;
    exec->group = terminal->group;
    guard->terminal =
        terminal->group ? open("/dev/tty", O_RDWR | O_CLOEXEC) : open_pty(terminal, streams);
    if (guard->terminal < 0)
        return -1;
    for (size_t fd = 0; fd < PIN_COUNT(exec->stdio); fd++) {
        if (!json_object_get_boolean(pin_get_item(terminal->offer, "streams", fd)))
            continue;
        int source = terminal->group && kept_streams[fd] >= 0 ? kept_streams[fd] : guard->terminal;
        if ((exec->stdio[fd] = fcntl(source, F_DUPFD_CLOEXEC, 0)) < 0)
            return -1;
    }
    return 0;
}

void rank_terminal_receive(struct rank_terminal *terminal, const struct frame *frame)
{
    if (!terminal || !terminal->writable)
        return;
    if (frame->type == FRAME_RESIZE) {
        tty_resize(event_get_fd(terminal->writable), frame->json);
        return;
    }
    evbuffer_add(terminal->keys, frame->body, frame->length);
    event_add(terminal->writable, NULL);
}

struct members {
    const struct rank_terminal *terminal;
    pid_t group;
    pid_t *pids;
    size_t count;
};

static bool is_child_of_listed(const struct members *members, pid_t pid)
{
    pid_t parent = pin_proc_parent(pid);
    bool found = parent == getpid();
    for (size_t i = 0; !found && i < members->count; i++)
        found = members->pids[i] == parent;
    return found;
}

/* The rank of a nested launch may be in the group too, but hears from its own agent. */
static void add_if_member(void *context, pid_t process, pid_t thread)
{
    struct members *members = context;
    bool is_member = process == members->terminal->pid || getpgid(process) == members->group;
    if (process != thread || !is_member || !is_child_of_listed(members, process))
        return;
    members->pids = xgrow(members->pids, members->count, sizeof *members->pids);
    members->pids[members->count++] = process;
}

static bool group_has_got(struct rank_terminal *terminal, int signal, bool consumes)
{
    if (!terminal->group || !terminal->guard.pid || terminal->is_guard_silent ||
        signal == SIGKILL || signal == SIGCONT)
        return false;
    bool passes_keys = pin_get_bool(terminal->offer, "keys_end_job", NULL) || !terminal->pid;
    int answer = group_signals_ask(terminal->guard.socket,
                                   (struct group_query){signal, passes_keys, consumes});
    terminal->is_guard_silent = answer < 0;
    return answer > 0;
}

bool rank_terminal_expects(struct rank_terminal *terminal, int signal)
{
    return group_has_got(terminal, signal, false);
}

/* All are found first, as a parent that dies of the signal takes the way to its children along. */
void rank_terminal_signal(struct rank_terminal *terminal, pid_t group, int signal)
{
    if (terminal->group && signal == SIGTSTP) /* the head has seen to that */
        return;
    struct members members = {.terminal = terminal, .group = group};
    pid_t *children = proctree_children();
    for (const pid_t *child = children; *child; child++)
        pin_proc_walk(*child, add_if_member, &members);
    bool is_repeat = group_has_got(terminal, signal, true);
    for (size_t i = 0; i < members.count; i++) {
        if (!is_repeat || getpgid(members.pids[i]) != group)
            kill(members.pids[i], signal);
    }
    free(members.pids);
    free(children);
}

static bool is_kept_output(const struct stat *file)
{
    struct stat kept;
    int fd = MAX(kept_streams[STDOUT_FILENO], kept_streams[STDERR_FILENO]);
    return fstat(fd, &kept) == 0 && kept.st_dev == file->st_dev && kept.st_ino == file->st_ino;
}

/* The jobs of an interactive shell have groups of their own, and may outlive it as anywhere. */
bool rank_terminal_has_writer(const struct rank_terminal *terminal, pid_t pid)
{
    if (!terminal || getpgid(pid) != terminal->group)
        return false;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        char path[32];
        struct stat file;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
        if (stat(path, &file) == 0 && is_kept_output(&file))
            return true;
    }
    return false;
}

void rank_terminal_on_stop(const struct rank_terminal *terminal)
{
    if (!terminal->is_suspended)
        uplink_send(terminal->up, FRAME_TERMINAL_STOPPED, (size_t)terminal->pid, NULL);
}

void rank_terminal_on_exit(struct rank_terminal *terminal, int status)
{
    terminal->pid = 0;
    if (!terminal->group) /* so far this has kept the pty from ending */
        pin_close(&terminal->guard.terminal);
    uplink_send(terminal->up, FRAME_TERMINAL_FREED, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                NULL);
}

bool rank_terminal_hides_leftovers(const struct rank_terminal *terminal)
{
    struct strings env = env_copy_own();
    bool hides = !terminal->group && batch_mca_components(&env);
    strings_clear(&env);
    return hides;
}

void rank_terminal_restore(const struct rank_terminal *terminal)
{
    if (terminal->group && tty_reclaim(terminal->guard.terminal, terminal->group))
        apply_offered_settings(terminal, terminal->guard.terminal);
}

void rank_terminal_close(struct rank_terminal *terminal)
{
    guard_dismiss(&terminal->guard);
    pin_close(&terminal->guard.terminal);
    event_close(&terminal->writable);
    terminal->pid = 0;
}
