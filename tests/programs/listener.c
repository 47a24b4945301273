/* A rank that prints "RANK PID", then a line for each signal that it gets. It ends, with a last
 * line, once the file "stop" exists. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    static const char *const names[NSIG] = {
        [SIGINT] = "INT",   [SIGTERM] = "TERM", [SIGUSR1] = "USR1", [SIGUSR2] = "USR2",
        [SIGALRM] = "ALRM", [SIGURG] = "URG",   [SIGXCPU] = "XCPU", [SIGVTALRM] = "VTALRM",
        [SIGPROF] = "PROF", [SIGPWR] = "PWR",   [SIGABRT] = "ABRT"};
    sigset_t signals;
    sigemptyset(&signals);
    for (int number = 1; number < NSIG; number++) {
        if (names[number])
            sigaddset(&signals, number);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);

    const char *rank = getenv("PIN_RANK");
    if (!rank)
        return 2;
    setlinebuf(stdout);
    printf("%s %d\n", rank, getpid());
    for (int number = -1; number > 0 || access("stop", F_OK) < 0;) {
        number = sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = 20000000});
        if (number > 0)
            printf("%s got %s\n", rank, names[number]);
    }
    printf("%s done\n", rank);
    return 0;
}
