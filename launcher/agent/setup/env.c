#include "launcher/agent/setup/env.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/setup/tuning.h"
#include "launcher/batch/batch.h"

/* Each list ends with NULL. */

/* Only what launchers set: PMI_ROOT or OMPI_MCA_ess_base_stream_buffering is the user's. */
static const char *const of_enclosing_launcher[] = {
    "PMI_@(FD|PORT|ID|RANK|SIZE|SPAWNED|HOSTNAME|JOBID|KVSNAME|TOTALVIEW|VERSION|SUBVERSION)",
    "PMI_@(LOCAL_*|UNIVERSE_SIZE|CONTROL_PORT|SHARED_SECRET|PROCESS_MAPPING)",
    "PMIX_@(NAMESPACE|RANK|ID|HOSTNAME|VERSION|SYSTEM_TMPDIR|SERVER_*|BFROP_*|DSTORE_*)",
    "PMIX_*_@(MODULE|MODE)",
    "HYDI_*",
    "MPI_LOCAL@(RANKID|NRANKS)",
    "MPIR_CVAR_PMI_VERSION",
    "MV[2P]_COMM_WORLD_*",
    "I_MPI_@(HYDRA_UUID|PIN_INFO|PIN_MAPPING)",
    "PRTE_LAUNCHED",
    TUNING_MARK,
    "OMPI_@(COMM_WORLD_*|WORLD_*SIZE|UNIVERSE_SIZE|PARENT_PORT|*APP_CTX*|FIRST_RANKS)",
    "OMPI_@(COMMAND|ARGV|FILE_LOCATION)",
    "OMPI_MCA_@(ess|ess_base_jobid|ess_base_vpid|ess_base_num_procs|pmix|schizo|initial_wdir)",
    "OMPI_MCA_orte_@(*_uri|ess_*|*_session_dir|*_num|num_*|launch|bound_at_launch)",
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
                                      NULL};

/* A login sets these if it forwards X11. */
static const char *const of_login[] = {"DISPLAY", "XAUTHORITY", NULL};

/* Folders that are of no use on a host that lacks them. */
static const char *const folders[] = {"TMPDIR",       "TMP",  "TEMP", "TEMPDIR",
                                      "I_MPI_TMPDIR", "HOME", NULL};

/* No library was seen to move a bound rank, but older ones may, and so does a launcher. */
static const struct {
    const char *name, *value;
} pinning_off[] = {{"I_MPI_PIN", "0"},
                   {"MV2_ENABLE_AFFINITY", "0"},
                   {"MVP_ENABLE_AFFINITY", "0"},
                   {"HYDRA_BINDING", "none"},
                   {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                   {"PRTE_MCA_hwloc_default_binding_policy", "none"}};

/* Two ranks that spin on one core take a scheduler's time slice, about 4 ms, for each message. */
static const char *const yield_switches[] = {"OMPI_MCA_mpi_yield_when_idle", "I_MPI_WAIT_MODE",
                                             NULL};

static const char *const window_folders[] = {"OMPI_MCA_osc_sm_backing_directory",
                                             "OMPI_MCA_osc_rdma_backing_directory", NULL};

/* Wrapper scripts choose GPUs and log names by these, so each rank has every launcher's. */
static const char *const ranks[] = {
    "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MVP_COMM_WORLD_RANK",
    NULL};
static const char *const sizes[] = {"PMI_SIZE",
                                    "OMPI_COMM_WORLD_SIZE",
                                    "OMPI_WORLD_SIZE",
                                    "MV2_COMM_WORLD_SIZE",
                                    "MVP_COMM_WORLD_SIZE",
                                    NULL};
static const char *const local_ranks[] = {
    "MPI_LOCALRANKID",           "OMPI_COMM_WORLD_NODE_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_RANK", NULL};
static const char *const local_sizes[] = {"MPI_LOCALNRANKS",           "OMPI_COMM_WORLD_LOCAL_SIZE",
                                          "OMPI_WORLD_LOCAL_SIZE",     "MV2_COMM_WORLD_LOCAL_SIZE",
                                          "MVP_COMM_WORLD_LOCAL_SIZE", NULL};

static bool matches(const char *const patterns[], const char *name)
{
    for (; *patterns; patterns++) {
        if ((**patterns == '*' || **patterns == *name) &&
            fnmatch(*patterns, name, FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

/* Whether an enclosing launcher set it. That job's folder disappears when the job ends. */
static bool is_stale(const char *assignment)
{
    char *name = must(strndup(assignment, strcspn(assignment, "=")));
    bool stale = matches(of_enclosing_launcher, name) ||
                 fnmatch("OMPI_MCA_*_backing_directory=*/pin-+([0-9a-f])-+([0-9])", assignment,
                         FNM_EXTMATCH) == 0;
    free(name);
    return stale;
}

static struct strings env_of_host(void)
{
    struct strings env = {0};
    for (char **own = environ; *own; own++) {
        if (!is_stale(*own))
            strings_add(&env, *own);
    }
    batch_clean_agent_env(&env);
    return env;
}

static bool stays_with_host(const struct strings *host, const char *assignment)
{
    char *name = must(strndup(assignment, strcspn(assignment, "=")));
    bool stays = matches(of_host, name) || batch_is_host_variable(name) ||
                 (matches(of_login, name) && env_get(host, name));
    free(name);
    return stays;
}

static bool is_missing(const char *folder)
{
    return folder && *folder == '/' && access(folder, X_OK) < 0;
}

static void replace_missing_folders(struct strings *env)
{
    for (const char *const *name = folders; *name; name++) {
        if (!is_missing(env_get(env, *name)))
            continue;
        const char *own = getenv(*name);
        if (own && !is_missing(own))
            env_set(env, *name, "%s", own);
        else if (strcmp(*name, "HOME") != 0)
            env_unset(env, *name);
    }
}

struct strings env_of_segment(const struct segment *segment, bool remote)
{
    struct strings env = remote ? env_of_host() : (struct strings){0};
    const char *tuned = env_get(&segment->inherited, TUNING_MARK);
    for (size_t i = 0; i < segment->inherited.count; i++) {
        const char *assignment = segment->inherited.items[i];
        if (!is_stale(assignment) && !tuning_gave(tuned, assignment) &&
            !(remote && stays_with_host(&env, assignment)))
            strings_add(&env, assignment);
    }
    env_merge_repeats(&env);
    if (remote)
        replace_missing_folders(&env);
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

static void default_all(struct strings *env, const struct config_files *config,
                        const char *const names[], const char *value)
{
    for (; *names; names++)
        config_files_default(config, env, *names, value);
}

static void add_yield_switches(struct strings *env, const struct config_files *config,
                               enum contention contention)
{
    default_all(env, config, yield_switches, "1");
    /* This one sleeps. That is far better than spinning for a rank that needs this very CPU, but
     * several times slower than spinning once another job has left it, or is idle. */
    if (contention == CONTENTION_OWN_JOB && !tuning_mpich_yields(&config->mpi))
        config_files_default(config, env, "MPIR_CVAR_ENABLE_HEAVY_YIELD", "1");
}

/* Omni-Path and psm3 want a key that is the same in all worlds of a job, and differs between jobs.
 * Others may see it, so it is made (by FNV-1a) from only half of the secret. */
static void add_job_key(struct strings *env, const struct jobspec *jobspec)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < SECRET_SIZE / 2; i++)
        hash = (hash ^ (unsigned char)jobspec->secret[i]) * 0x100000001b3;
    char *key = xformat("%016" PRIx64, hash);
    env_set(env, "OMPI_MCA_orte_precondition_transports", "%s-%s", key, key);
    env_set(env, "I_MPI_HYDRA_UUID", "%.8s-%.4s-%.4s-%.4s-%.12s", key, key + 8, key + 12, key,
            key + 4);
    free(key);
}

/* In the job's folder, shared memory is removed however the job ends. */
static void add_backing_folders(struct strings *env, const struct config_files *config,
                                const char *folder)
{
    /* Open MPI 5 has both names for one setting. */
    if (!config_files_get(config, env, "OMPI_MCA_btl_sm_backing_directory"))
        config_files_default(config, env, "OMPI_MCA_btl_vader_backing_directory", folder);
    default_all(env, config, window_folders, folder);
}

static void add_library_settings(struct strings *env, const struct config_files *config,
                                 const struct env_job *job)
{
    /* MPICH 5 refuses to choose between PMI-1 and PMIx. */
    env_put(env, "MPIR_CVAR_PMI_VERSION=1");
    /* These are for srun. Intel MPI ignores them only under its own launcher. */
    env_unset(env, "I_MPI_PMI_LIBRARY");
    env_unset(env, "I_MPI_PMI");
    /* Open MPI 4 would take each rank for a job of its own, and then pin it. */
    env_put(env, "OMPI_MCA_schizo=ompi");
    env_put(env, "OMPI_MCA_orte_bound_at_launch=1");
    /* Its own mpirun refuses to start under this, which a script that is no rank may want. */
    if (installation_is_open_mpi(&config->mpi) &&
        (config->mpi.library || job->size > 1 || job->jobspec->job.output.as_mpirun))
        env_set(env, "OMPI_UNIVERSE_SIZE", "%zu", job->universe);
    add_job_key(env, job->jobspec);
    add_backing_folders(env, config, job->folder);
}

void env_add_shared(struct strings *env, const struct config_files *config,
                    const struct env_job *job)
{
    env_set(env, "PIN_JOB", "%s", job->jobspec->id);
    env_set(env, "PIN_SIZE", "%zu", job->size);
    env_set(env, "PIN_LOCAL_SIZE", "%zu", job->local_size);
    /* The user's own values were meant for the launcher, and have had their effect. */
    for (size_t i = 0; i < PIN_COUNT(pinning_off); i++) {
        if (!env_get(&config->fixed, pinning_off[i].name))
            env_set(env, pinning_off[i].name, "%s", pinning_off[i].value);
    }
    if (job->contention != CONTENTION_NONE)
        add_yield_switches(env, config, job->contention);
    if (job->jobspec->job.no_wireup)
        return;
    set_all(env, sizes, job->size);
    set_all(env, local_sizes, job->local_size);
    add_library_settings(env, config, job);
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

/* Where pinctl run has set it, here or further out, and the user has not changed it since. */
static void correct_python_cpu_count(struct strings *env, const struct pin_domain *domain)
{
    const char *count = env_get(env, "PYTHON_CPU_COUNT"),
               *mark = env_get(env, "PIN_PYTHON_CPU_COUNT");
    if (!domain || !count || !mark || strcmp(count, mark) != 0)
        return;
    env_set(env, "PYTHON_CPU_COUNT", "%d", hwloc_bitmap_weight(domain->cpus));
    env_set(env, "PIN_PYTHON_CPU_COUNT", "%d", hwloc_bitmap_weight(domain->cpus));
}

void env_set_rank(struct strings *env, const struct jobspec *jobspec, int rank, size_t local_rank,
                  const struct pin_domain *domain)
{
    char *cpus = env_cpu_list(domain);
    env_set(env, "PIN_CPUS", "%s", cpus);
    free(cpus);
    correct_python_cpu_count(env, domain);
    env_set(env, "PIN_RANK", "%d", rank);
    env_set(env, "PIN_LOCAL_RANK", "%zu", local_rank);
    if (jobspec->job.no_wireup)
        return;
    set_all(env, ranks, (size_t)rank);
    set_all(env, local_ranks, local_rank);
    batch_set_rank(env, rank, local_rank);
}
