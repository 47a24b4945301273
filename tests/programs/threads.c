/* usage: threads FILE
 *
 * An OpenMP rank that keeps as many threads busy as FILE says, until that is removed. With 0 it
 * sleeps. It starts by printing "RANK PID CPUS TEAM", where TEAM is OpenMP's default. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEP_MICROSECONDS = 20000 };

static int read_count(const char *path)
{
    char text[16] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    int count = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : 0;
    fclose(file);
    return count;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    printf("%s %d %s %d\n", getenv("PIN_RANK") ?: "0", getpid(), getenv("PIN_CPUS") ?: "-",
           omp_get_max_threads());
    fflush(stdout);
    for (int count; (count = read_count(argv[1])) >= 0;) {
        double until = omp_get_wtime() + STEP_MICROSECONDS / 1e6;
        if (count == 0) {
            usleep(STEP_MICROSECONDS);
            continue;
        }
#pragma omp parallel num_threads(count)
        while (omp_get_wtime() < until)
            continue;
    }
    return 0;
}
