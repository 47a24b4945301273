#include "launcher/agent/setup/tuning.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/devices/inventory.h"
#include "launcher/mpi/features.h"
#include "launcher/mpi/program_code.h"
#include "launcher/util/elf.h"
#include "launcher/util/value.h"

bool tuning_loads_mpi(const struct installation *mpi, const char *program)
{
    return mpi->library || (fnmatch("@(python*|*.py)", basename(program), FNM_EXTMATCH) == 0 &&
                            installation_is_open_mpi(mpi));
}

static bool is_open_mpi(const struct tuning_case *subject, const struct strings *env)
{
    (void)env;
    return installation_is_open_mpi(&subject->config->mpi);
}

static bool is_open_mpi_alone(const struct tuning_case *subject, const struct strings *env)
{
    return subject->alone && is_open_mpi(subject, env);
}

static bool ofi_needs_card(const struct tuning_case *subject, const struct strings *env)
{
    return is_open_mpi(subject, env) && !env_get(env, "FI_PROVIDER_PATH") &&
           !features_ofi_needs_no_card(&subject->config->mpi, env);
}

static bool links_mpi(const struct tuning_case *subject, const struct strings *env)
{
    (void)env;
    return subject->config->mpi.library;
}

static bool ucx_waits(const struct tuning_case *subject, const struct strings *env)
{
    return !env_get(env, "UCX_MEM_EVENTS") && features_ucx_has_grace(&subject->config->mpi, env) &&
           program_code_is_self_contained(subject->program, env);
}

/* Its vars.sh sets that path, which is no choice of the user. Another library might set FI_PROVIDER
 * as it runs, and MPI_Init fails if the two differ. */
static bool is_plain_intel_mpi(const struct tuning_case *subject, const struct strings *env)
{
    const struct installation *mpi = &subject->config->mpi;
    const char *path = env_get(env, "FI_PROVIDER_PATH");
    return mpi->library && installation_is_intel_ofi(mpi) &&
           program_code_is_self_contained(subject->program, env) &&
           (!path || features_has_only_own_providers(mpi, path));
}

/* Patterns for settings that show that the user has chosen, matched against NAME=VALUE. */
struct choices {
    const char *by_variable, *by_file;
};

/* A file may exclude components too, unless it leaves the job to those excluded here. */
static const struct choices of_open_mpi = {
    "OMPI_MCA_@(pml|btl|mtl|osc|reachable|opal_common_ofi)*",
    "OMPI_MCA_@(@(pml|btl|mtl|osc)=!(^*)|@(pml|btl)=*@(ob1|self|sm|vader|tcp)*|reachable=*|"
    "*_@(ofi|psm|psm2|uct)_*=*)"};

/* UCX comes with a file of figures for various processors, which are no choice of the user. */
static const struct choices of_ucx = {"UCX_*", "UCX_@(MEM_*|*RCACHE?(_ENABLE)|*REG_METHODS)=*"};
static const struct choices of_ucx_hooks = {"UCX_MEM_*", "UCX_MEM_*"};

/* PSM3_HAL=sockets is enough to make it take psm3. */
static const struct choices of_intel_mpi = {
    "@(I_MPI_@(OFI|FABRICS|OFFLOAD)*|PSM3_*|FI_!(PROVIDER_PATH=*))", "@(FI|PSM3)_*"};

static const struct tuning {
    unsigned unless_found; /* the hardware with which the setting would change a transport */
    bool (*is_for)(const struct tuning_case *subject, const struct strings *env);
    const struct choices *choices;
    const char *name, *value;
} tunings[] = {
    {HARDWARE_NETWORK, ofi_needs_card, &of_open_mpi, "OMPI_MCA_mtl", "^ofi"},
    {HARDWARE_PSM, is_open_mpi, &of_open_mpi, "OMPI_MCA_mtl", "^psm,psm2"},
    {HARDWARE_NETWORK, ofi_needs_card, &of_open_mpi, "OMPI_MCA_btl", "^ofi"},
    {HARDWARE_NETWORK, is_open_mpi, &of_open_mpi, "OMPI_MCA_btl", "^openib"},
    /* Open MPI 5's own check finds no way from a host to itself over a card of unknown speed, as
     * virtual machines have. Between hosts this would pair other interfaces. */
    {HARDWARE_NETWORK, is_open_mpi_alone, &of_open_mpi, "OMPI_MCA_reachable", "weighted"},
    /* The events serve caches of registered memory, which only such hardware has. */
    {HARDWARE_ALL, links_mpi, &of_ucx, "UCX_MEM_EVENTS", "no"},
    /* Else UCX patches eight functions for them, each after 50 ms for other threads to leave it.
     * That happens before main(), when only other libraries, such as OpenBLAS, have threads. */
    {0, ucx_waits, &of_ucx_hooks, "UCX_MEM_BISTRO_GRACE_DURATION", "1ms"},
    {HARDWARE_NETWORK | HARDWARE_GPU, is_plain_intel_mpi, &of_intel_mpi, "I_MPI_OFI_PROVIDER",
     "tcp"},
};

bool tuning_has_own_topology(const struct strings *env)
{
    struct strings own = {environ, 0}; /* the agent's, with which it would read the topology */
    while (own.items[own.count])
        own.count++;
    return strings_match(env, "HWLOC_*") || strings_match(&own, "HWLOC_*");
}

bool tuning_mpich_yields(const struct installation *mpi)
{
    const char *file = mpi->library;
    if (!file && !mpi->prefix)
        return false;
    /* A Fortran program links only the bindings that lie beside it. */
    char *path = file ? xformat("%.*slibmpi.so.12", (int)(basename(file) - file), file)
                      : xformat("%s/lib/libmpi.so.12", mpi->prefix);
    bool yields = elf_names_symbol(path, "sched_yield");
    free(path);
    return yields;
}

bool tuning_gave(const char *mark, const char *assignment)
{
    const char *found = mark ? strstr(mark, assignment) : NULL;
    return found && found > mark && found[-1] == ' ' && found[strlen(assignment)] == ' ';
}

/* A list of exclusions with ours added, or NULL if it has them all. */
static char *extend_exclusions(const char *before, const char *ours)
{
    struct strings wanted = split(ours + 1, ","), had = split(before + 1, ",");
    char *list = NULL;
    for (size_t i = 0; i < wanted.count; i++) {
        if (strings_match(&had, wanted.items[i]))
            continue;
        char *longer = xformat("%s,%s", list ?: before, wanted.items[i]);
        free(list);
        list = longer;
    }
    strings_clear(&had);
    strings_clear(&wanted);
    return list;
}

static void mark_as_ours(struct strings *env, const char *assignment)
{
    env_set(env, TUNING_MARK, "%s%s ", env_get(env, TUNING_MARK) ?: " ", assignment);
}

void tuning_set(struct strings *env, const char *name, const char *value)
{
    char *assignment = xformat("%s=%s", name, value);
    env_put(env, assignment);
    mark_as_ours(env, assignment);
    free(assignment);
}

static void apply(const struct tuning *tuning, const struct config_files *config,
                  struct strings *env, struct strings *applied)
{
    const char *before = config_files_get(config, env, tuning->name);
    char *value = before ? extend_exclusions(before, tuning->value) : xstrdup(tuning->value);
    if (value) {
        env_set(env, tuning->name, "%s", value);
        env_set(applied, tuning->name, "%s", value);
    }
    free(value);
}

static bool has_chosen(const struct choices *choices, const struct config_files *config,
                       const struct strings *env)
{
    return strings_match(env, choices->by_variable) ||
           strings_match(&config->fixed, choices->by_variable) ||
           strings_match(&config->files, choices->by_file);
}

void tuning_apply(const struct tuning_case *subject, struct strings *env, struct strings *applied)
{
    const struct config_files *config = subject->config;
    if (config->is_incomplete || !tuning_loads_mpi(&config->mpi, subject->program))
        return;
    if (config->mpi.library && program_code_sets_variables(subject->program))
        return;
    struct strings given = strings_copy(env), ours = {0};
    for (const struct tuning *each = tunings; each < tunings + PIN_COUNT(tunings); each++) {
        if (!(each->unless_found & ~subject->absent) &&
            !has_chosen(each->choices, config, &given) && each->is_for(subject, env))
            apply(each, config, env, &ours);
    }
    for (size_t i = 0; i < ours.count; i++) {
        mark_as_ours(env, ours.items[i]);
        env_put(applied, ours.items[i]);
    }
    strings_clear(&ours);
    strings_clear(&given);
}
