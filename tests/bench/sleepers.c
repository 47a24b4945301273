/* usage: sleepers THREADS [TICK_MS]
 *
 * A process with so many threads that sleep. With TICK_MS, one more wakes that often, as in a JVM.
 */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { STACK_BYTES = 1 << 17 };

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

static void *tick(void *ms)
{
    while (usleep((useconds_t)strtol(ms, NULL, 10) * 1000) == 0)
        continue;
    return NULL;
}

static void start(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t small;
    if (pthread_attr_init(&small) || pthread_attr_setstacksize(&small, STACK_BYTES) ||
        pthread_attr_setguardsize(&small, 0) || pthread_create(&thread, &small, work, argument))
        errx(EXIT_FAILURE, "cannot start a thread");
    pthread_attr_destroy(&small);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: sleepers THREADS [TICK_MS]");
    if (argc > 2)
        start(tick, argv[2]);
    for (long count = strtol(argv[1], NULL, 10); count > 0; count--)
        start(sleep_for_ever, NULL);
    pause();
}
