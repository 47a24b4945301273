#include "launcher/util/timed_io.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "launcher/util/alloc.h"

enum { STALL_NANOSECONDS = 50000000 };

static void on_alarm(int signal)
{
    (void)signal;
}

/* Not by SIGALRM, which is the ranks'. */
static timer_t make_alarm(void)
{
    timer_t timer;
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN},
                     &timer) < 0)
        die("cannot make a timer");
    return timer;
}

/* It repeats, in case the first comes before the call has begun. */
static void set_alarm(bool on)
{
    static timer_t timer;
    static bool is_made;
    int saved = errno;
    if (!is_made)
        timer = make_alarm();
    is_made = true;
    struct timespec period = {.tv_nsec = on ? STALL_NANOSECONDS : 0};
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    errno = saved;
}

ssize_t timed_read(int fd, void *bytes, size_t size)
{
    set_alarm(true);
    ssize_t got = read(fd, bytes, size);
    set_alarm(false);
    return got;
}

ssize_t timed_write(int fd, struct evbuffer *bytes)
{
    set_alarm(true);
    ssize_t written = evbuffer_write(bytes, fd);
    set_alarm(false);
    return written;
}
