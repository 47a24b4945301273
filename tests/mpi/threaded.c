/* A fixed amount of work for MPI ranks with OpenMP threads, which meet after every step.
 *   usage: threaded STEPS */
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLICES = 1000000 }; /* about a millisecond */

static double integrate_pi(int rank, int nranks)
{
    double area = 0;
#pragma omp parallel for reduction(+ : area)
    for (int slice = rank; slice < SLICES; slice += nranks) {
        double x = (slice + 0.5) / SLICES;
        area += 4 / (1 + x * x);
    }
    MPI_Allreduce(MPI_IN_PLACE, &area, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return area / SLICES;
}

int main(int argc, char **argv)
{
    int threading, rank, nranks;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &nranks);

    bool correct = argc == 2;
    for (long steps = correct ? strtol(argv[1], NULL, 10) : 0; steps > 0; steps--)
        correct &= fabs(integrate_pi(rank, nranks) - M_PI) < 1e-9;
    if (rank == 0)
        printf("%d threads, result %s\n", omp_get_max_threads(), correct ? "correct" : "WRONG");

    MPI_Finalize();
    return correct ? 0 : 1;
}
