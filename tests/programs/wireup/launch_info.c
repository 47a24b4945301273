/* Prints what MPI tells each rank about its launch, one "RANK NAME=VALUE" a line. */
#include <mpi.h>
#include <stdio.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static void print_info(int rank, MPI_Info info)
{
    int count, found;
    MPI_Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        char key[MPI_MAX_INFO_KEY + 1], value[MPI_MAX_INFO_VAL + 1];
        MPI_Info_get_nthkey(info, i, key);
        MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
        printf("%d %s=%s\n", rank, key, value);
    }
}

static void print_attribute(int rank, const char *name, int key)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    printf("%d %s=%d\n", rank, name, found ? *value : -1);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    print_info(rank, MPI_INFO_ENV);
    MPI_Info hints;
    MPI_Comm_get_info(MPI_COMM_WORLD, &hints);
    print_info(rank, hints);
    MPI_Info_free(&hints);
    print_attribute(rank, "appnum", MPI_APPNUM);
    print_attribute(rank, "universe", MPI_UNIVERSE_SIZE);
#ifdef OPEN_MPI
    char bound[OMPI_AFFINITY_STRING_MAX], current[OMPI_AFFINITY_STRING_MAX],
        exists[OMPI_AFFINITY_STRING_MAX];
    OMPI_Affinity_str(OMPI_AFFINITY_RSRC_STRING_FMT, bound, current, exists);
    printf("%d bound=%s\n%d current=%s\n", rank, bound, rank, current);
#endif
    return MPI_Finalize();
}
