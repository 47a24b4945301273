/* usage: sum LIMIT FILE    writes the sum of the numbers up to LIMIT; aborts if it is negative */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long limit = argc == 3 ? strtol(argv[1], NULL, 10) : -1, share = 0, sum;
    if (limit < 0)
        return MPI_Abort(MPI_COMM_WORLD, 2);

    for (long number = rank; number <= limit; number += size)
        share += number;
    MPI_Reduce(&share, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0 && freopen(argv[2], "w", stdout))
        printf("%d ranks: %ld\n", size, sum);
    return MPI_Finalize();
}
