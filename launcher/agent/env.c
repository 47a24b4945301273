#include "launcher/agent/env.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/tuning.h"

/* Each list ends with NULL. */

static const char *const of_enclosing_launcher[] = {"PMI_*",
                                                    "PMIX_NAMESPACE",
                                                    "PMIX_RANK",
                                                    "PMIX_SERVER_*",
                                                    "PMIX_*_MODULE",
                                                    "PMIX_*_MODE",
                                                    "PMIX_BFROP_*",
                                                    "PMIX_DSTORE_*",
                                                    "PMIX_HOSTNAME",
                                                    "PMIX_SYSTEM_TMPDIR",
                                                    "PMIX_VERSION",
                                                    "HYDI_*",
                                                    "MPI_LOCAL*",
                                                    "MPIR_CVAR_PMI_VERSION",
                                                    "PRTE_LAUNCHED",
                                                    TUNING_MARK,
                                                    "*_COMM_WORLD_*",
                                                    "OMPI_UNIVERSE_SIZE",
                                                    "OMPI_PARENT_PORT",
                                                    "OMPI_*APP_CTX*",
                                                    "OMPI_FIRST_RANKS",
                                                    "OMPI_COMMAND",
                                                    "OMPI_ARGV",
                                                    "OMPI_MCA_ess*",
                                                    "OMPI_MCA_pmix",
                                                    "OMPI_MCA_schizo",
                                                    "OMPI_MCA_initial_wdir",
                                                    "OMPI_MCA_orte_*_uri",
                                                    "OMPI_MCA_orte_ess_*",
                                                    "OMPI_MCA_orte_*_session_dir",
                                                    "OMPI_MCA_orte_*_num",
                                                    "OMPI_MCA_orte_num_*",
                                                    "OMPI_MCA_orte_launch",
                                                    "OMPI_MCA_orte_bound_at_launch",
                                                    NULL};

static const char *const of_host[] = {"HOST",
                                      "HOSTNAME",
                                      "SSH_*",
                                      "PIND_*",
                                      "XDG_RUNTIME_DIR",
                                      "XDG_SESSION_*",
                                      "*_VISIBLE_DEVICES",
                                      "ZE_AFFINITY_MASK",
                                      "GPU_DEVICE_ORDINAL",
                                      "PBS_*NODENUM",
                                      "PBS_TASKNUM",
                                      "SLURMD_NODENAME",
                                      "SLURM_NODEID",
                                      "SLURM_*_ON_NODE",
                                      "SLURM_TOPOLOGY_ADDR*",
                                      "SLURM_TASK_PID",
                                      NULL};

/* No library was seen to move a bound rank, but older ones may, and so does a launcher. */
static const char *const pinning_off[] = {"I_MPI_PIN=0",
                                          "MV2_ENABLE_AFFINITY=0",
                                          "MVP_ENABLE_AFFINITY=0",
                                          "HYDRA_BINDING=none",
                                          "OMPI_MCA_hwloc_base_binding_policy=none",
                                          "PRTE_MCA_hwloc_default_binding_policy=none",
                                          NULL};

/* Two ranks that spin on one core take a scheduler's time slice, about 4 ms, for each message. */
static const char *const yield_switches[] = {"OMPI_MCA_mpi_yield_when_idle", "I_MPI_WAIT_MODE",
                                             "MPIR_CVAR_ENABLE_HEAVY_YIELD", NULL};

static const char *const shared_memory_folders[] = {"OMPI_MCA_btl_vader_backing_directory",
                                                    "OMPI_MCA_osc_sm_backing_directory",
                                                    "OMPI_MCA_osc_rdma_backing_directory", NULL};

/* Wrapper scripts choose GPUs and log names by these, so each rank has every launcher's. */
static const char *const ranks[] = {
    "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MVP_COMM_WORLD_RANK",
    NULL};
static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE",
                                    "MVP_COMM_WORLD_SIZE", NULL};
static const char *const local_ranks[] = {
    "MPI_LOCALRANKID",           "OMPI_COMM_WORLD_NODE_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_RANK", NULL};
static const char *const local_sizes[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                          "MV2_COMM_WORLD_LOCAL_SIZE", "MVP_COMM_WORLD_LOCAL_SIZE",
                                          NULL};

static bool matches(const char *const patterns[], const char *name)
{
    for (; *patterns; patterns++) {
        if ((**patterns == '*' || **patterns == *name) && fnmatch(*patterns, name, 0) == 0)
            return true;
    }
    return false;
}

static bool is_named_in(const char *const patterns[], const char *assignment)
{
    char *name = must(strndup(assignment, strcspn(assignment, "=")));
    bool found = matches(patterns, name);
    free(name);
    return found;
}

/* An enclosing job's folder disappears with that job. */
static bool is_stale(const char *assignment)
{
    return is_named_in(of_enclosing_launcher, assignment) ||
           (is_named_in(shared_memory_folders, assignment) && strstr(assignment, "/pin-"));
}

struct strings env_of_segment(const struct segment *segment, bool remote)
{
    struct strings env = {0};
    for (char **own = environ; remote && *own; own++) {
        if (!is_stale(*own))
            strings_add(&env, *own);
    }
    const char *tuned = env_get(&segment->inherited, TUNING_MARK);
    for (size_t i = 0; i < segment->inherited.count; i++) {
        const char *assignment = segment->inherited.items[i];
        if (!is_stale(assignment) && !tuning_gave(tuned, assignment) &&
            !(remote && is_named_in(of_host, assignment)))
            env_put(&env, assignment);
    }
    if (env_get(&env, "PWD"))
        env_set(&env, "PWD", "%s", segment->directory);
    for (size_t i = 0; i < segment->settings.count; i++)
        env_put(&env, segment->settings.items[i]);
    return env;
}

static void set_all(struct strings *env, const char *const names[], size_t value)
{
    for (; *names; names++)
        env_set(env, *names, "%zu", value);
}

static void default_all(struct strings *env, const char *const names[], const char *value)
{
    for (; *names; names++)
        env_default(env, *names, value);
}

static void add_library_settings(struct strings *env, const struct brief *brief, const char *folder)
{
    /* MPICH 5 refuses to choose between PMI-1 and PMIx. */
    env_put(env, "MPIR_CVAR_PMI_VERSION=1");
    /* Open MPI 4 would take each rank for a job of its own, and then pin it. */
    env_put(env, "OMPI_MCA_schizo=ompi");
    env_put(env, "OMPI_MCA_orte_bound_at_launch=1");
    /* Omni-Path wants a key that is the same for all ranks, and differs between jobs. */
    env_set(env, "OMPI_MCA_orte_precondition_transports", "%s-%s", brief->token, brief->token);
    default_all(env, shared_memory_folders, folder);
}

void env_add_job(struct strings *env, const struct brief *brief, const char *folder, size_t size,
                 size_t local_size, bool yield)
{
    env_set(env, "PIN_JOB", "%s", brief->id);
    env_set(env, "PIN_SIZE", "%zu", size);
    env_set(env, "PIN_LOCAL_SIZE", "%zu", local_size);
    for (const char *const *setting = pinning_off; *setting; setting++)
        env_put(env, *setting);
    if (yield)
        default_all(env, yield_switches, "1");
    if (brief->job.no_wireup)
        return;
    set_all(env, sizes, size);
    set_all(env, local_sizes, local_size);
    add_library_settings(env, brief, folder);
}

char *env_cpu_list(const struct pin_domain *domain)
{
    hwloc_bitmap_t own = must(hwloc_bitmap_alloc());
    if (!domain)
        pin_affinity_get(0, own);
    char *list = NULL;
    hwloc_bitmap_list_asprintf(&list, domain ? domain->cpus : own);
    hwloc_bitmap_free(own);
    return must(list);
}

void env_set_rank(struct strings *env, const struct brief *brief, int rank, size_t local_rank,
                  const struct pin_domain *domain)
{
    char *cpus = env_cpu_list(domain);
    env_set(env, "PIN_CPUS", "%s", cpus);
    free(cpus);
    env_set(env, "PIN_RANK", "%d", rank);
    env_set(env, "PIN_LOCAL_RANK", "%zu", local_rank);
    if (brief->job.no_wireup)
        return;
    set_all(env, ranks, (size_t)rank);
    set_all(env, local_ranks, local_rank);
    if (env_get(env, "SLURM_JOB_ID")) {
        env_set(env, "SLURM_PROCID", "%d", rank);
        env_set(env, "SLURM_LOCALID", "%zu", local_rank);
    }
}
