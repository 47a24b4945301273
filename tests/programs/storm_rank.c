/* The kill storm's rank, which has the kernel judge whether it is alone on its cores.
 *   usage: storm_rank alone|child|escaped MILLISECONDS [PROGRAM...]
 * It locks cores/N for each CPU N in PIN_CPUS, prints a line, stays for so long (-1: for ever), and
 * becomes the program. With "child" a child does all that, and with "escaped" one that has left the
 * session. What it has to report goes into files, since its launcher may be dead. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libpin/sys/cpuset.h"

static int journal(const char *name)
{
    return open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

/* A dying process loses this kind of lock before the kernel closes its claim's FIFO, whereas the
 * order would be open with flock(). */
static void occupy(int cpu)
{
    char path[32];
    snprintf(path, sizeof path, "cores/%d", cpu);
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    if (fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        dprintf(journal("faults"), "two live ranks on CPU %d (%m), one of job %s\n", cpu,
                getenv("PIN_JOB"));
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

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    if (strcmp(argv[1], "alone") != 0)
        leave_it_to_a_child(strcmp(argv[1], "escaped") == 0);

    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    if (hwloc_bitmap_list_sscanf(cpus, getenv("PIN_CPUS") ?: "") < 0 || hwloc_bitmap_iszero(cpus))
        dprintf(journal("faults"), "a rank of job %s runs unpinned\n", getenv("PIN_JOB"));
    PIN_FOREACH (cpu, cpus)
        occupy(cpu);
    hwloc_bitmap_free(cpus);
    dprintf(journal("folders"), "%s\n", getenv("OMPI_MCA_btl_vader_backing_directory") ?: "");
    dprintf(STDOUT_FILENO, "seated\n");

    poll(NULL, 0, (int)strtol(argv[2], NULL, 10));
    return argc > 3 && execv(argv[3], argv + 3) < 0;
}
