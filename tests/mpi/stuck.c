/* usage: stuck recv|finalize|compute|crash|null|abort|thread|spawn RANK [GATE]
 *
 * That rank goes its own way, while the others wait for it in MPI_Barrier. Each says "ready" first,
 * and then sleeps for as long as another process has locked the file GATE.
 * Tests find a line by the word in its comment. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define STEP __attribute__((noinline)) static void

static volatile int counter;
static int *volatile nowhere;
static void (*volatile nothing)(void);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static inline __attribute__((always_inline)) void receive(int *value)
{
    MPI_Recv(value, 1, MPI_INT, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* RECV */
}

STEP exchange(void)
{
    int value;
    receive(&value); /* EXCHANGE */
    counter = value;
}

STEP compute(void)
{
    while (counter >= 0)
        counter = (counter + 1) % 1000;
}

STEP crash(void)
{
    *nowhere = 1; /* CRASH */
}

STEP call_nothing(void)
{
    nothing(); /* NULL */
    counter++;
}

static void *take_lock(void *unused)
{
    pthread_mutex_lock(&lock); /* LOCK */
    counter++;
    return unused;
}

STEP join_thread(void)
{
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, take_lock, NULL);
    pthread_join(thread, NULL); /* JOIN */
}

STEP spawn(const char *program)
{
    MPI_Comm children;
    char *arguments[] = {(char *)"recv", (char *)"1", NULL};
    MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children,
                   MPI_ERRCODES_IGNORE);
    exchange();
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *way = argc >= 3 && rank == strtol(argv[2], NULL, 10) ? argv[1] : "";
    puts("ready");
    fflush(stdout);
    if (argc == 4)
        flock(open(argv[3], O_RDONLY), LOCK_SH);
    if (strcmp(way, "recv") == 0)
        exchange(); /* MAIN */
    else if (strcmp(way, "compute") == 0)
        compute();
    else if (strcmp(way, "crash") == 0)
        crash();
    else if (strcmp(way, "null") == 0)
        call_nothing(); /* CALL */
    else if (strcmp(way, "abort") == 0)
        abort(); /* ABORT */
    else if (strcmp(way, "thread") == 0)
        join_thread();
    else if (strcmp(way, "spawn") == 0)
        spawn(argv[0]);
    if (strcmp(way, "finalize") != 0)
        MPI_Barrier(MPI_COMM_WORLD); /* BARRIER */
    MPI_Finalize();                  /* FINALIZE */
    return 0;
}
