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

/* Without CMA it sends large messages over TCP, even within a host, if it may. */
static void avoid_cma_in_ucx(const struct config_files *config, struct strings *env, bool needs_tcp)
{
    const char *chosen = config_files_get(config, env, "UCX_TLS");
    if (!chosen || strcmp(chosen, "all") == 0) {
        env_set(env, "UCX_TLS", "^cma%s", needs_tcp ? "" : ",tcp");
        return;
    }
    if (*chosen == '^') {
        env_set(env, "UCX_TLS", "%s,cma", chosen);
        return;
    }
    /* "sm" stands for "mm" and the transports that read other processes. */
    struct strings names = split(chosen, ",");
    for (size_t i = 0; i < names.count; i++)
        env_set(env, "UCX_TLS", "%s%s%s", i ? env_get(env, "UCX_TLS") : "", i ? "," : "",
                is_one_of(names.items[i], "sm shm") ? "mm" : names.items[i]);
    strings_clear(&names);
}

void variables_avoid_cma(const struct config_files *config, struct strings *env, bool shares_ipc)
{
    static const char *const settings[][2] = {{"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
                                              {"OMPI_MCA_smsc", "^cma"},
                                              {"MPIR_CVAR_CH4_CMA_ENABLE", "0"},
                                              {"MV2_SMP_USE_CMA", "0"},
                                              {"UCX_POSIX_USE_PROC_LINK", "n"},
                                              {"FI_SHM_DISABLE_CMA", "1"},
                                              {"PSM2_KASSIST_MODE", "none"},
                                              {"PSM3_KASSIST_MODE", "none"}};
    if (!variables_show_local_peers(env))
        return;
    for (size_t i = 0; i < PIN_COUNT(settings); i++)
        config_files_default(config, env, settings[i][0], settings[i][1]);
    bool has_one_host = holds(env, "PIN_LOCAL_SIZE", env_get(env, "PIN_SIZE"));
    avoid_cma_in_ucx(config, env, !has_one_host || !shares_ipc);
}
