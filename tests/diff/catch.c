/* A rank that notes each signal in the file got.RANK, and stays until /run/stop exists. SIGINT,
 * SIGTERM and SIGHUP end it. SIGCONT is left out: launchers send it along with others. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
    sigset_t noted;
    sigfillset(&noted);
    sigdelset(&noted, SIGCONT);
    sigprocmask(SIG_BLOCK, &noted, NULL);

    char name[32];
    snprintf(name, sizeof name, "got.%s", getenv("PMI_RANK") ?: getenv("OMPI_COMM_WORLD_RANK"));
    FILE *file = fopen(name, "we");
    if (!file)
        return 1;
    while (access("/run/stop", F_OK) != 0) {
        int number = sigtimedwait(&noted, NULL, &(struct timespec){.tv_nsec = 20000000});
        if (number < 0)
            continue;
        fprintf(file, "%s\n", sigabbrev_np(number));
        fflush(file);
        if (number == SIGINT || number == SIGTERM || number == SIGHUP)
            break;
    }
    return fclose(file) != 0;
}
