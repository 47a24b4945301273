/* usage: subject signals|epoll|vfork|recurse|divide|bus|mend|thread|pause
 *
 * A process in a state that a tracer could disturb. It first prints "RANK PID". */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile sig_atomic_t count, is_over;
static volatile int zero;
static void *page;

static void on_signal(int signal)
{
    count += signal != 0;
}

static void on_last_signal(int signal)
{
    is_over = signal;
}

/* Real-time signals are queued, so each must arrive. */
void count_signals(void)
{
    while (!is_over)
        usleep(100);
    printf("%d signals\n", count);
}

/* Any stop makes this call fail. */
void await_events(void)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    puts("interrupted");
}

/* The parent's sleep is uninterruptible until the file `wake` is there. */
void await_child(void)
{
    if (syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0) == 0) {
        while (access("wake", F_OK) < 0)
            usleep(10000);
        _exit(0);
    }
    puts("awake");
}

int recurse(int depth)
{
    return recurse(depth + 1) + 1;
}

void *divide(void *unused)
{
    zero = 7 / zero; /* DIVIDE */
    return unused;
}

void read_past_end(void)
{
    zero = *(int *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0); /* BUS */
}

static void mend(int signal)
{
    mprotect(page, 4096, PROT_READ); /* NOLINT */
    count = signal;
}

void fault_and_mend(void)
{
    signal(SIGSEGV, mend);
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    zero = *(int *)page;
}

void crash_in_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, divide, NULL);
    pthread_join(thread, NULL);
}

void stay(void)
{
    pause(); /* PAUSE */
}

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
    signal(SIGRTMIN, on_signal);
    signal(SIGRTMIN + 1, on_last_signal);
    printf("%s %d\n", getenv("PIN_RANK"), getpid());
    fflush(stdout);
    if (strcmp(way, "signals") == 0)
        count_signals();
    else if (strcmp(way, "epoll") == 0)
        await_events();
    else if (strcmp(way, "vfork") == 0)
        await_child();
    else if (strcmp(way, "recurse") == 0)
        recurse(0);
    else if (strcmp(way, "divide") == 0)
        divide(NULL);
    else if (strcmp(way, "bus") == 0)
        read_past_end();
    else if (strcmp(way, "mend") == 0)
        fault_and_mend();
    else if (strcmp(way, "thread") == 0)
        crash_in_thread();
    else
        stay();
    return 0;
}
