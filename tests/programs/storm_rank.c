/* The storm's rank, which has the kernel judge whether it is alone on its cores and GPUs.
 *   usage: storm_rank alone|child|escaped MILLISECONDS [PROGRAM...]
 * It locks a byte of "cores" for each CPU in PIN_CPUS and one of "gpus" for each GPU, prints a
 * line, stays for so long (-1: for ever), and becomes the program. With "child" a child does all
 * that, and with "escaped" one that has left the session. What it has to report goes into files,
 * since its launcher may be dead.
 *
 * STORM_CORES=loose is for a rank that may share or move, so that PIN_CPUS proves nothing, and
 * STORM_CORES=none for one that may start without a claim. SIGUSR1 makes it keep three threads
 * busy, and SIGUSR2 ends its stay. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libpin/sys/cpuset.h"

enum { BUSY_THREADS = 3 };

static int journal(const char *name)
{
    return open(name, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* A dying process loses this kind of lock before the kernel closes its claim's FIFO, whereas the
 * order would be open with flock(). */
static void occupy(const char *path, const char *noun, const char *list)
{
    int file = open(path, O_WRONLY);
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(set, list ?: "");
    PIN_FOREACH (number, set) {
        struct flock byte = {.l_type = F_WRLCK, .l_start = number, .l_len = 1};
        if (fcntl(file, F_SETLK, &byte) == 0)
            continue;
        fcntl(file, F_GETLK, &byte);
        dprintf(journal("faults"), "two live ranks on %s %d: pid %d, and pid %d of job %s\n", noun,
                number, byte.l_pid, getpid(), getenv("PIN_JOB"));
    }
    hwloc_bitmap_free(set);
}

static void take_seat(void)
{
    const char *rule = pin_getenv("STORM_CORES", "own");
    const char *cpus = pin_getenv("PIN_CPUS", NULL);
    const char *gpus = pin_getenv("CUDA_VISIBLE_DEVICES", NULL);
    if (!cpus && strcmp(rule, "none") != 0)
        dprintf(journal("faults"), "a rank of job %s runs unclaimed\n", getenv("PIN_JOB"));
    if (!gpus && getenv("STORM_GPUS"))
        dprintf(journal("faults"), "a rank of job %s sees all GPUs\n", getenv("PIN_JOB"));
    if (strcmp(rule, "own") == 0)
        occupy("cores", "CPU", cpus);
    occupy("gpus", "GPU", gpus);
    dprintf(journal("folders"), "%s\n", getenv("OMPI_MCA_btl_vader_backing_directory") ?: "");
    dprintf(STDOUT_FILENO, "seated\n");
}

static void leave_it_to_a_child(bool escapes)
{
    int status;
    pid_t child = fork();
    if (child != 0)
        exit(child < 0 || waitpid(child, &status, 0) < 0 || status != 0);
    if (escapes)
        setsid();
}

static void *spin(void *unused)
{
    for (;;)
        continue;
    return unused;
}

static void stay(long ms, const sigset_t *orders)
{
    struct timespec span = {ms / 1000, ms % 1000 * 1000000};
    for (int order; (order = sigtimedwait(orders, NULL, ms < 0 ? NULL : &span)) != SIGUSR2;) {
        if (ms >= 0)
            return;
        pthread_t thread;
        for (int i = 0; order == SIGUSR1 && i < BUSY_THREADS; i++)
            pthread_create(&thread, NULL, spin, NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigaddset(&orders, SIGUSR2);
    sigprocmask(SIG_BLOCK, &orders, NULL);
    if (strcmp(argv[1], "alone") != 0)
        leave_it_to_a_child(strcmp(argv[1], "escaped") == 0);

    take_seat();
    stay(strtol(argv[2], NULL, 10), &orders);
    return argc > 3 && execv(argv[3], argv + 3) < 0;
}
