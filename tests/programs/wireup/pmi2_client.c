/* A client of Slurm's libpmi2. usage: pmi2_client [abort|spawn] */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) must(call, #call)

static void must(int status, const char *call)
{
    if (status != PMI2_SUCCESS) {
        fprintf(stderr, "%s: error %d\n", call, status);
        exit(EXIT_FAILURE);
    }
}

static void exchange(int rank, int size)
{
    char job[256], key[32], value[64];
    int length;
    MUST(PMI2_Job_GetId(job, sizeof job));
    snprintf(key, sizeof key, "key%d", rank);
    snprintf(value, sizeof value, "a;b =%d;", rank);
    MUST(PMI2_KVS_Put(key, value));
    MUST(PMI2_KVS_Fence());
    snprintf(key, sizeof key, "key%d", (rank + 1) % size);
    MUST(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length));
    printf(" next=[%s]", value);
}

static void read_attributes(int rank)
{
    char value[PMI2_MAX_VALLEN];
    int found;
    MUST(PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found));
    printf(" mapping=%s", found ? value : "none");
    if (strcmp(getenv("MPI_LOCALRANKID") ?: "", "0") == 0) {
        snprintf(value, sizeof value, "%d", rank);
        MUST(PMI2_Info_PutNodeAttr("leader", value));
    }
    MUST(PMI2_Info_GetNodeAttr("leader", value, sizeof value, &found, 1));
    printf(" leader=%s", value);
}

static void use_names(void)
{
    char port[64];
    MUST(PMI2_Nameserv_publish("service", NULL, "harbour"));
    MUST(PMI2_Nameserv_lookup("service", NULL, port, sizeof port));
    MUST(PMI2_Nameserv_unpublish("service", NULL));
    printf(" port=%s", port);
}

static void spawn(const char *program)
{
    char job[256];
    int errors[2];
    MUST(PMI2_Job_Spawn(1, (const char *[]){program}, (int[]){1},
                        (const char **[]){(const char *[]){"child"}}, (int[]){2}, NULL, NULL, 0,
                        NULL, job, sizeof job, errors));
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int spawned, size, rank, appnum;
    MUST(PMI2_Init(&spawned, &size, &rank, &appnum));
    if (strcmp(mode, "abort") == 0 && rank == size - 1)
        PMI2_Abort(1, "no more");
    printf("rank=%d size=%d appnum=%d spawned=%d mode=%s", rank, size, appnum, spawned, mode);
    exchange(rank, size);
    read_attributes(rank);
    if (rank == 0 && !spawned)
        use_names();
    printf("\n");
    if (rank == 0 && strcmp(mode, "spawn") == 0)
        spawn(argv[0]);
    MUST(PMI2_Finalize());
    return 0;
}
