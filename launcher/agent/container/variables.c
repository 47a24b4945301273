#include "launcher/agent/container/variables.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/value.h"

/* The user's settings for the job. Paths on the host would mislead a library in a container. */
#define JOB_VARIABLES "@(PIN|PMI|PMIX|OMP|OMPI|MPIR_CVAR|I_MPI|MV2|MVP|UCX|FI)_!(ROOT|*PATH|*DIR)"

static bool holds(const struct strings *env, const char *name, const char *value)
{
    const char *held = env_get(env, name);
    return held && strcmp(held, value) == 0;
}

bool variables_show_peers(const struct strings *env)
{
    return !holds(env, "PIN_SIZE", "1") || env_get(env, "PMI_SPAWNED");
}

bool variables_show_local_peers(const struct strings *env)
{
    return !holds(env, "PIN_LOCAL_SIZE", "1");
}

struct strings variables_of_job(const struct segment *segment, const struct strings *env)
{
    struct strings names = {0}, own = env_copy_own();
    for (size_t i = 0; i < env->count; i++) {
        char *name = must(strndup(env->items[i], strcspn(env->items[i], "=")));
        const char *value = env_get(env, name) ?: "";
        bool is_new = !holds(&segment->inherited, name, value) && !holds(&own, name, value);
        if ((is_new && strcmp(name, "PWD") != 0) || env_get(&segment->settings, name) ||
            fnmatch(JOB_VARIABLES, name, FNM_EXTMATCH) == 0)
            strings_add(&names, name);
        free(name);
    }
    strings_clear(&own);
    return names;
}

/* Returns false, and changes nothing, if the user has listed the transports to use. */
static bool exclude(const struct config_files *config, struct strings *env, const char *variable,
                    const char *transports)
{
    const char *chosen = config_files_get(config, env, variable) ?: "";
    if (*chosen == '^')
        env_set(env, variable, "%s,%s", chosen, transports);
    else if (!*chosen || strcmp(chosen, "all") == 0)
        env_set(env, variable, "^%s", transports);
    else
        return false;
    return true;
}

/* Without CMA it sends large messages over TCP, even within a host, if it may. */
static void avoid_cma_in_ucx(const struct config_files *config, struct strings *env, bool needs_tcp)
{
    const char *chosen = config_files_get(config, env, "UCX_TLS");
    bool may_lose_tcp = !needs_tcp && !after_prefix(chosen ?: "", "^");
    if (exclude(config, env, "UCX_TLS", may_lose_tcp ? "cma,tcp" : "cma"))
        return;
    /* "sm" stands for "mm" and the transports that read other processes. */
    struct strings names = split(chosen, ",");
    for (size_t i = 0; i < names.count; i++)
        env_set(env, "UCX_TLS", "%s%s%s", i ? env_get(env, "UCX_TLS") : "", i ? "," : "",
                is_one_of(names.items[i], "sm shm") ? "mm" : names.items[i]);
    strings_clear(&names);
}

/* Ranks in different user or pid namespaces cannot reach each other's memory or descriptors. */
static void avoid_cma(const struct config_files *config, struct strings *env, bool shares_ipc)
{
    static const char *const settings[][2] = {{"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
                                              {"OMPI_MCA_smsc", "^cma"},
                                              {"MPIR_CVAR_CH4_CMA_ENABLE", "0"},
                                              {"MV2_SMP_USE_CMA", "0"},
                                              {"UCX_POSIX_USE_PROC_LINK", "n"},
                                              {"FI_SHM_DISABLE_CMA", "1"},
                                              {"PSM2_KASSIST_MODE", "none"},
                                              {"PSM3_KASSIST_MODE", "none"}};
    for (size_t i = 0; i < PIN_COUNT(settings); i++)
        config_files_default(config, env, settings[i][0], settings[i][1]);
    bool has_one_host = holds(env, "PIN_LOCAL_SIZE", env_get(env, "PIN_SIZE"));
    avoid_cma_in_ucx(config, env, !has_one_host || !shares_ipc);
}

void variables_fit_transports(const struct config_files *config, struct strings *env,
                              struct namespaces shared)
{
    if (!variables_show_local_peers(env))
        return;
    /* Open MPI takes the segment of a peer with the same pid for its own, and crashes. */
    if (!shared.pids)
        exclude(config, env, "OMPI_MCA_btl", "vader,sm");
    if (!shared.pids || !shared.users)
        avoid_cma(config, env, shared.ipc);
}
