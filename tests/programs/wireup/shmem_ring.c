/* Each OpenSHMEM process writes its number into the next one's memory. It declares what it uses,
 * since only Open MPI has the header. */
#include <stdio.h>

void shmem_init(void);
void shmem_finalize(void);
void shmem_barrier_all(void);
int shmem_my_pe(void);
int shmem_n_pes(void);
void shmem_int_p(int *target, int value, int pe);

int main(void)
{
    static int got = -1;
    shmem_init();
    int self = shmem_my_pe(), count = shmem_n_pes();
    shmem_int_p(&got, self, (self + 1) % count);
    shmem_barrier_all();
    printf("%d of %d got %d\n", self, count, got);
    shmem_finalize();
    return 0;
}
