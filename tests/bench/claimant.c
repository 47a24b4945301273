/* Load for the daemon in PIND_DIR, through libpin.
 *   hold N [BYTES]   holds N claims of one core, prints a line, and stays
 *   time N [BYTES]   claims and releases one core N times; prints the milliseconds for each
 *   queue N MS       N processes at once each wait for 1 to 128 cores, and hold them for MS;
 *                    prints the milliseconds until all have, and the cores that they held in all */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "libpin/sys/base.h"

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static pin_claim_t *claim(unsigned ncores, long bytes, unsigned flags)
{
    struct pin_error error;
    pin_claim_t *granted = pin_claim_with(ncores, (uint64_t)bytes, 0, flags, &error);
    if (!granted)
        errx(EXIT_FAILURE, "%s", error.text);
    return granted;
}

static void hold(long count, long bytes)
{
    pin_raise_limit(RLIMIT_NOFILE);
    while (count-- > 0)
        claim(1, bytes, 0);
    puts("holding");
    fflush(stdout);
    pause();
}

static void time_claims(long count, long bytes)
{
    double start = now_ms();
    for (long i = 0; i < count; i++)
        pin_release(claim(1, bytes, 0));
    printf("%f\n", (now_ms() - start) / (double)count);
}

static void wait_and_hold(const int gate[2], unsigned ncores, long ms)
{
    close(gate[1]);
    if (read(gate[0], &(char){0}, 1) < 0)
        err(EXIT_FAILURE, "cannot wait for the others");
    pin_claim_t *granted = claim(ncores, 0, PIN_WAIT);
    usleep((useconds_t)ms * 1000);
    pin_release(granted);
    _exit(EXIT_SUCCESS);
}

static void time_queue(long count, long ms)
{
    int gate[2];
    unsigned short seed[3] = {1, 2, 3};
    unsigned all = 0;
    if (pipe(gate) < 0)
        err(EXIT_FAILURE, "cannot make a pipe");
    for (long i = 0; i < count; i++) {
        unsigned ncores = 1U << (nrand48(seed) >> 8) % 8;
        all += ncores;
        pid_t child = fork();
        if (child < 0)
            err(EXIT_FAILURE, "cannot fork");
        if (child == 0)
            wait_and_hold(gate, ncores, ms);
    }
    double start = now_ms();
    close(gate[1]);
    for (int status; wait(&status) > 0;) {
        if (status != 0)
            errx(EXIT_FAILURE, "a waiter got no cores");
    }
    printf("%f %u\n", now_ms() - start, all);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[1] : "";
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    long amount = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    if (strcmp(mode, "hold") == 0)
        hold(count, amount);
    else if (strcmp(mode, "time") == 0)
        time_claims(count, amount);
    else if (strcmp(mode, "queue") == 0)
        time_queue(count, amount);
    else
        errx(2, "usage: claimant hold N [BYTES] | time N [BYTES] | queue N MS");
}
