/* What MPI programs do that depends on their launcher. Nothing here flushes its output. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static int rank;

static void abort_job(void)
{
    if (rank == 1) {
        puts("last words");
        MPI_Abort(MPI_COMM_WORLD, 7);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void crash(void)
{
    if (rank == 1) {
        puts("last words");
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void stay(void)
{
    if (rank == 0)
        puts("last words");
    MPI_Barrier(MPI_COMM_WORLD);
    fclose(fopen("/run/ready", "we"));
    for (;;)
        pause();
}

static void fail_late(void)
{
    int until_exit = open("/run/lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (rank == 1)
        flock(until_exit, LOCK_EX);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 1)
        exit(1);
    flock(until_exit, LOCK_EX);
    usleep(500000); /* the work in which a launcher might end this rank */
    exit(puts("results") < 0);
}

static void print_terminals(void)
{
    if (rank == 0)
        printf("stdin %d stdout %d stderr %d\n", isatty(0), isatty(1), isatty(2));
}

static void print_info(void)
{
    const char *const keys[] = {"command", "argv", "maxprocs", "wdir"};
    for (size_t i = 0; rank == 0 && i < sizeof keys / sizeof *keys; i++) {
        char value[MPI_MAX_INFO_VAL + 1];
        int found;
        MPI_Info_get(MPI_INFO_ENV, keys[i], MPI_MAX_INFO_VAL, value, &found);
        if (found)
            printf("%s=%s\n", keys[i], value);
    }
}

static void print_universe(void)
{
    int *size, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &size, &found);
    if (rank == 0 && found)
        printf("%d\n", *size);
}

static int print_variables(char **variable)
{
    for (; *variable; variable++)
        printf("%s%c", *variable, 0);
    return 0;
}

static void sum_input(void)
{
    long sum = 0;
    for (char line[64]; rank == 0 && fgets(line, sizeof line, stdin);)
        sum += strtol(line, NULL, 10);
    MPI_Bcast(&sum, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    if (rank == 1)
        printf("%ld\n", sum);
}

static const struct mode {
    const char *name;
    void (*run)(void);
    const char *help;
} modes[] = {
    {"abort", abort_job, "rank 1 prints a line, and calls MPI_Abort with code 7"},
    {"crash", crash, "rank 1 prints a line, and dies of SIGSEGV"},
    {"stay", stay, "print a line, make the file /run/ready, and wait for ever"},
    {"fail-late", fail_late, "after MPI_Finalize, rank 1 fails and rank 0 prints its results"},
    {"terminals", print_terminals, "say which streams are terminals"},
    {"info", print_info, "print MPI_INFO_ENV"},
    {"universe", print_universe, "print MPI_UNIVERSE_SIZE"},
    {"variables", NULL, "print the environment, instead of calling MPI_Init"},
    {"sum", sum_input, "rank 1 prints the sum of the numbers that rank 0 reads"},
    {0},
};

int main(int argc, char **argv, char **envp)
{
    const struct mode *mode = modes;
    while (mode->name && (argc < 2 || strcmp(mode->name, argv[1]) != 0))
        mode++;
    if (!mode->name) {
        for (mode = modes; mode->name; mode++)
            fprintf(stderr, "habits %-10s %s\n", mode->name, mode->help);
        return 2;
    }
    if (!mode->run)
        return print_variables(envp);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mode->run();
    return MPI_Finalize();
}
