#include "launcher/agent/setup/tuning.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/elf.h"
#include "launcher/util/value.h"

static bool loads_open_mpi(const struct installation *mpi, const char *program)
{
    return installation_is_open_mpi(mpi) &&
           (mpi->library || fnmatch("@(python*|*.py)", basename(program), FNM_EXTMATCH) == 0);
}

static bool links_mpi(const struct installation *mpi, const char *program)
{
    (void)program;
    return mpi->library;
}

static bool links_intel_mpi(const struct installation *mpi, const char *program)
{
    return links_mpi(mpi, program) && installation_is_intel_ofi(mpi);
}

/* A wrapper gets nothing: it may set variables that clash with these, or start a library whose
 * files cannot be seen from here. Patterns are matched against NAME=VALUE. */
static const struct tuning {
    bool (*is_for)(const struct installation *mpi, const char *program);
    const char *by_variable; /* patterns for settings that show that the user has chosen */
    const char *by_file;
    const char *settings[4]; /* ends with NULL */
} tunings[] = {
    /* A file may exclude components too, unless it leaves the job to those excluded here. Open MPI
     * 5's own reachability check finds none from a host to itself over a card of unknown speed, as
     * virtual machines have. */
    {loads_open_mpi,
     "OMPI_MCA_@(pml|btl|mtl|osc|reachable|opal_common_ofi)*",
     "OMPI_MCA_@(@(pml|btl|mtl|osc)=!(^*)|@(pml|btl)=*@(ob1|self|sm|vader|tcp)*|reachable=*|"
     "*_@(ofi|psm|psm2|uct)_*=*)",
     {"OMPI_MCA_mtl=^ofi,psm,psm2", "OMPI_MCA_btl=^ofi,openib", "OMPI_MCA_reachable=weighted"}},
    /* UCX comes with a file of figures for various processors, which are no choice of the user. */
    {links_mpi, "UCX_*", "UCX_@(MEM_*|*RCACHE?(_ENABLE)|*REG_METHODS)=*", {"UCX_MEM_EVENTS=no"}},
    {links_intel_mpi, "@(I_MPI_OFI|I_MPI_FABRICS|FI_)*", "FI_*", {"I_MPI_OFI_PROVIDER=tcp"}},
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

/* The file's list of exclusions with ours added, or NULL if it has them all. */
static char *extend_exclusions(const char *in_file, const char *ours)
{
    struct strings wanted = split(ours + 1, ","), had = split(in_file + 1, ",");
    char *list = NULL;
    for (size_t i = 0; i < wanted.count; i++) {
        if (strings_match(&had, wanted.items[i]))
            continue;
        char *longer = xformat("%s,%s", list ?: in_file, wanted.items[i]);
        free(list);
        list = longer;
    }
    strings_clear(&had);
    strings_clear(&wanted);
    return list;
}

static void apply(const char *setting, const struct config_files *config, struct strings *env,
                  struct strings *applied)
{
    char *name = xstrdup(setting), *ours = strchr(name, '=');
    *ours++ = '\0';
    const char *in_file = env_get(&config->files, name);
    char *value = in_file ? extend_exclusions(in_file, ours) : xstrdup(ours);
    if (value) {
        env_set(env, name, "%s", value);
        env_set(applied, name, "%s", value);
        env_set(env, TUNING_MARK, "%s%s=%s ", env_get(env, TUNING_MARK) ?: " ", name, value);
    }
    free(value);
    free(name);
}

static bool is_configured(const struct tuning *tuning, const struct config_files *config,
                          const struct strings *env)
{
    return strings_match(env, tuning->by_variable) ||
           strings_match(&config->fixed, tuning->by_variable) ||
           strings_match(&config->files, tuning->by_file);
}

void tuning_apply(const struct config_files *config, const char *program, struct strings *env,
                  struct strings *applied)
{
    if (config->is_incomplete)
        return;
    for (size_t i = 0; i < PIN_COUNT(tunings); i++) {
        if (!tunings[i].is_for(&config->mpi, program) || is_configured(&tunings[i], config, env))
            continue;
        for (const char *const *setting = tunings[i].settings; *setting; setting++)
            apply(*setting, config, env, applied);
    }
}
