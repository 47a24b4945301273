/* The MPI program of the tests, built against each library. Its modes are listed in modes[].
 * Where one rank misbehaves it is the last, while the others wait for it in MPI. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct probe {
    const char *argument;
    int rank;
    int size;
};

static int number(const char *text)
{
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static int is_last(const struct probe *probe)
{
    return probe->rank == probe->size - 1;
}

static int hello(const struct probe *probe)
{
    printf("rank %d of %d\n", probe->rank, probe->size);
    return 0;
}

/* The mask is the kernel's, read after the library has had its chance to change it. */
static int masks(const struct probe *probe)
{
    MPI_Comm node;
    int neighbours;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);

    int *segment, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &segment, &found);

    char host[256] = "", line[4096], cpus[4096] = "";
    gethostname(host, sizeof host - 1);
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        return 1;
    while (fgets(line, sizeof line, status))
        sscanf(line, "Cpus_allowed_list: %4095s", cpus);
    fclose(status);
    printf("rank=%d size=%d local=%d appnum=%d host=%s cpus=%s\n", probe->rank, probe->size,
           neighbours, found ? *segment : -1, host, cpus);
    return 0;
}

/* Distinct for each sender, receiver and position. */
static unsigned word(size_t from, size_t to, size_t index)
{
    return (unsigned)((from * 65599 + to) * 2654435761U + index);
}

static int alltoall(const struct probe *probe)
{
    int count = number(probe->argument);
    size_t each = (size_t)count, total = each * (size_t)probe->size, self = (size_t)probe->rank;
    unsigned *sent = count > 0 ? calloc(2 * total, sizeof *sent) : NULL;
    if (!sent)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    unsigned *received = sent + total;
    for (size_t i = 0; i < total; i++)
        sent[i] = word(self, i / each, i % each);
    MPI_Alltoall(sent, count, MPI_UNSIGNED, received, count, MPI_UNSIGNED, MPI_COMM_WORLD);

    int wrong = 0, all_wrong;
    for (size_t i = 0; i < total; i++)
        wrong += received[i] != word(i / each, self, i % each);
    free(sent);
    MPI_Allreduce(&wrong, &all_wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (probe->rank == 0)
        printf("alltoall of %d ranks: %d wrong\n", probe->size, all_wrong);
    return all_wrong != 0;
}

static int hold(const struct probe *probe)
{
    printf("%d %d\n", probe->rank, getpid());
    fflush(stdout);
    for (int done = 0; !done; usleep(20000)) {
        done = access(probe->argument, F_OK) == 0;
        MPI_Bcast(&done, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    return 0;
}

static int abort_job(const struct probe *probe)
{
    if (!is_last(probe))
        return MPI_Barrier(MPI_COMM_WORLD);
    /* MPI_Abort returns in some libraries. The launcher must not take that for success. */
    MPI_Abort(MPI_COMM_WORLD, number(probe->argument));
    _exit(0);
}

static int leave(const struct probe *probe)
{
    if (is_last(probe))
        exit(number(probe->argument));
    return MPI_Barrier(MPI_COMM_WORLD);
}

static int leave_all(const struct probe *probe)
{
    MPI_Barrier(MPI_COMM_WORLD);
    exit(number(probe->argument));
}

static int crash(const struct probe *probe)
{
    if (is_last(probe)) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL); /* the libraries' handlers each end in a way of their own */
        raise(SIGSEGV);
    }
    return MPI_Barrier(MPI_COMM_WORLD);
}

/* Nothing here flushes the line. */
static int last_words(const struct probe *probe)
{
    if (is_last(probe))
        printf("last words\n");
    if (strcmp(probe->argument, "abort") == 0)
        return abort_job(&(struct probe){"7", probe->rank, probe->size});
    if (strcmp(probe->argument, "crash") == 0)
        return crash(probe);
    MPI_Barrier(MPI_COMM_WORLD);
    fclose(fopen("ready", "we"));
    return pause();
}

static int fail_last(const struct probe *probe)
{
    return is_last(probe) ? number(probe->argument) : 0;
}

static const struct mode {
    const char *name;
    const char *argument; /* the default */
    int (*run)(const struct probe *);
    const char *help;
} modes[] = {
    {"hello", "", hello, "print rank and size (the default)"},
    {"masks", "", masks, "print each rank's host and CPUs"},
    {"alltoall", "16384", alltoall, "exchange so many words between all ranks, and check them"},
    {"hold", "stop", hold, "print rank and pid, then communicate until this file exists"},
    {"abort", "7", abort_job, "call MPI_Abort with this code"},
    {"leave-before", "0", leave, "exit with this status instead of calling MPI_Init"},
    {"leave-after", "0", leave, "exit with this status instead of calling MPI_Finalize"},
    {"leave-all", "0", leave_all, "the same, on every rank"},
    {"crash", "", crash, "die of SIGSEGV"},
    {"last-words", "abort", last_words, "print a line, and then abort, crash or stay"},
    {"fail-last", "1", fail_last, "exit with this status after MPI_Finalize"},
    {0},
};

static int usage(void)
{
    fputs("usage: probe [MODE [ARGUMENT]]\n", stderr);
    for (const struct mode *mode = modes; mode->name; mode++)
        fprintf(stderr, "  %-12s %-5s  %s\n", mode->name, mode->argument, mode->help);
    return 2;
}

int main(int argc, char **argv)
{
    const struct mode *mode = modes;
    while (argc > 1 && mode->name && strcmp(mode->name, argv[1]) != 0)
        mode++;
    if (!mode->name)
        return usage();

    struct probe probe = {argc > 2 ? argv[2] : mode->argument, number(getenv("PIN_RANK")),
                          number(getenv("PIN_SIZE"))};
    if (strcmp(mode->name, "leave-before") == 0 && is_last(&probe))
        return number(probe.argument);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &probe.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &probe.size);
    int status = mode->run(&probe);
    MPI_Finalize();
    return status;
}
