#include "launcher/util/tty.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

int tty_open_pty(int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (ends[0] >= 0 && unlockpt(ends[0]) == 0 &&
        (ends[1] = ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0)
        return 0;
    pin_close(&ends[0]);
    return -1;
}

bool tty_is_controlling(int fd)
{
    pid_t session = tcgetsid(fd);
    return session >= 0 && session == getsid(0);
}

bool tty_is_foreground(int fd)
{
    return tcgetpgrp(fd) == getpgrp();
}

static sigset_t block_sigttou(void)
{
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    return before;
}

void tty_set_foreground(int fd, pid_t group)
{
    sigset_t before = block_sigttou();
    tcsetpgrp(fd, group);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void tty_set_settings(int fd, const struct termios *settings)
{
    sigset_t before = block_sigttou();
    tcsetattr(fd, TCSANOW, settings); /* which keeps what has been typed */
    sigprocmask(SIG_SETMASK, &before, NULL);
}

bool tty_reclaim(int fd, pid_t group)
{
    pid_t holder = tcgetpgrp(fd);
    if (holder > 0 && kill(-holder, 0) < 0 && errno == ESRCH)
        tty_set_foreground(fd, group);
    return tcgetpgrp(fd) == group;
}

json_object *tty_size_to_json(int fd)
{
    struct winsize size = {0};
    ioctl(fd, TIOCGWINSZ, &size);
    return PIN_OBJECT({"rows", pin_json_int(size.ws_row)}, {"columns", pin_json_int(size.ws_col)});
}

void tty_resize(int fd, json_object *size)
{
    unsigned short rows = (unsigned short)pin_get_int(size, "rows", USHRT_MAX, NULL);
    unsigned short columns = (unsigned short)pin_get_int(size, "columns", USHRT_MAX, NULL);
    ioctl(fd, TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns});
}

json_object *tty_settings_to_json(const struct termios *settings)
{
    json_object *keys = json_object_new_array();
    for (size_t i = 0; i < NCCS; i++)
        pin_json_append(&keys, pin_json_int(settings->c_cc[i]));
    return PIN_OBJECT({"input", pin_json_int(settings->c_iflag)},
                      {"output", pin_json_int(settings->c_oflag)},
                      {"local", pin_json_int(settings->c_lflag)}, {"keys", keys});
}

void tty_settings_from_json(struct termios *settings, json_object *json)
{
    settings->c_iflag = (tcflag_t)pin_get_int(json, "input", UINT32_MAX, NULL);
    settings->c_oflag = (tcflag_t)pin_get_int(json, "output", UINT32_MAX, NULL);
    settings->c_lflag = (tcflag_t)pin_get_int(json, "local", UINT32_MAX, NULL);
    for (size_t i = 0; i < NCCS; i++)
        settings->c_cc[i] = (cc_t)json_object_get_int(pin_get_item(json, "keys", i));
}
