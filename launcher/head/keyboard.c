#include "launcher/head/keyboard.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "launcher/util/proctree.h"
#include "launcher/util/timed_io.h"
#include "launcher/util/tty.h"

enum { MAX_TYPED = 4096 }; /* all that a terminal holds */

static void send_keys(const struct keyboard *keyboard, const char *keys, size_t length)
{
    tree_send(keyboard->tree,
              &(struct frame){FRAME_KEYS, keyboard->host, .body = keys, .length = length});
}

static void send_size(void *context)
{
    const struct keyboard *keyboard = context;
    tree_send(keyboard->tree, &(struct frame){FRAME_RESIZE, keyboard->host,
                                              .json = must(tty_size_to_json(keyboard->fd))});
}

/* Going raw would turn a Ctrl-D that was typed ahead into a NUL. */
static void send_typed_lines(const struct keyboard *keyboard)
{
    struct pollfd input = {.fd = keyboard->fd, .events = POLLIN};
    while (keyboard->settings.c_lflag & ICANON && poll(&input, 1, 0) > 0 &&
           input.revents == POLLIN) {
        char line[MAX_TYPED + 1];
        ssize_t got = timed_read(keyboard->fd, line, MAX_TYPED);
        if (got < 0)
            return;
        if (got == 0 || line[got - 1] != '\n')
            line[got++] = (char)keyboard->settings.c_cc[VEOF];
        send_keys(keyboard, line, (size_t)got);
    }
}

static bool is_still_raw(const struct keyboard *keyboard)
{
    struct termios now;
    return tcgetattr(keyboard->fd, &now) == 0 && now.c_iflag == keyboard->raw.c_iflag &&
           now.c_lflag == keyboard->raw.c_lflag;
}

__attribute__((noreturn)) static void restore_after(pid_t head, struct keyboard *keyboard)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    keyboard->fd = dup2(keyboard->fd, STDIN_FILENO);
    pin_proc_close_from(STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    while (getppid() == head)
        sigwaitinfo(&all, NULL);
    if (is_still_raw(keyboard)) /* most shells see to it themselves */
        tty_set_settings(keyboard->fd, &keyboard->settings);
    _exit(EXIT_SUCCESS);
}

static void make_raw(struct keyboard *keyboard)
{
    if (tcgetattr(keyboard->fd, &keyboard->settings) < 0)
        return;
    send_typed_lines(keyboard);
    keyboard->raw = keyboard->settings;
    cfmakeraw(&keyboard->raw);
    if (keyboard->has_other_writers)
        keyboard->raw.c_oflag = keyboard->settings.c_oflag;
    pid_t head = getpid();
    if ((keyboard->restorer = fork()) == 0)
        restore_after(head, keyboard);
    keyboard->is_raw = true;
}

static void on_resume(void *context)
{
    struct keyboard *keyboard = context;
    if (!tty_is_foreground(keyboard->fd)) {
        timer_start(keyboard->retry, TTY_BACKGROUND_MS);
        return;
    }
    send_size(keyboard);
    if (!keyboard->is_raw)
        make_raw(keyboard);
    if (!keyboard->is_raw) /* the terminal has hung up */
        return;
    tty_set_settings(keyboard->fd, &keyboard->raw); /* again after SIGSTOP, when a shell had it */
    event_add(keyboard->readable, NULL);
}

static void on_readable(void *context)
{
    struct keyboard *keyboard = context;
    if (!tty_is_foreground(keyboard->fd)) {
        on_resume(keyboard);
        return;
    }
    char keys[MAX_TYPED];
    ssize_t got = timed_read(keyboard->fd, keys, sizeof keys);
    if (got > 0)
        send_keys(keyboard, keys, (size_t)got);
    if (got > 0 || (got < 0 && errno == EINTR))
        event_add(keyboard->readable, NULL);
}

void keyboard_start(struct keyboard *keyboard, struct event_base *base, int fd, struct tree *tree,
                    uint32_t host, bool has_other_writers)
{
    *keyboard =
        (struct keyboard){.fd = fd,
                          .tree = tree,
                          .host = host,
                          .has_other_writers = has_other_writers,
                          .readable = watch_once(base, fd, EV_READ, on_readable, keyboard),
                          .retry = timer_new(base, on_resume, keyboard),
                          .resized = watch_new(base, SIGWINCH, EV_SIGNAL, send_size, keyboard),
                          .continued = watch_new(base, SIGCONT, EV_SIGNAL, on_resume, keyboard)};
    event_add(keyboard->resized, NULL);
    event_add(keyboard->continued, NULL);
    keyboard_resume(keyboard);
}

void keyboard_suspend(struct keyboard *keyboard)
{
    event_del(keyboard->readable);
    event_del(keyboard->retry);
    if (keyboard->is_raw && (tty_is_foreground(keyboard->fd) || is_still_raw(keyboard)))
        tty_set_settings(keyboard->fd, &keyboard->settings);
    keyboard->is_raw = false;
    proctree_end_child(&keyboard->restorer);
}

/* From the loop, so that at the start no key comes before the launch. */
void keyboard_resume(struct keyboard *keyboard)
{
    event_active(keyboard->retry, EV_TIMEOUT, 0);
}

void keyboard_stop(struct keyboard *keyboard)
{
    keyboard_suspend(keyboard);
    event_drop(&keyboard->readable);
    event_drop(&keyboard->retry);
    event_drop(&keyboard->resized);
    event_drop(&keyboard->continued);
}
