#include "launcher/cli/library.h"

#include <stdlib.h>

#include "launcher/cli/dialect.h"
#include "launcher/mpi/own_launcher.h"

/* These apply whatever the library, so that a script keeps its hosts and cores with another one. */
static const char *const for_every_job[] = {
    "PIN_*",
    "MPIEXEC_@(UNIVERSE_SIZE|TIMEOUT)",
    "HYDRA_@(HOST_FILE|BINDING|MAPPING|MEMBIND|IFACE|BOOTSTRAP?(_EXEC)|LAUNCHER?(_EXEC))",
    "I_MPI_PIN?(_DOMAIN|_CELL|_ORDER|_PROCS|_PROCESSOR_*)",
    "I_MPI_@(PERHOST|FABRICS|DEBUG|JOB_TIMEOUT|HYDRA_HOST_FILE|HYDRA_IFACE|HYDRA_BOOTSTRAP?(_EXEC)"
    ")",
    "MV2_@(ENABLE_AFFINITY|CPU_*|THREADS_PER_PROCESS|SHOW_CPU_BINDING)",
    MCA("rmaps_@(*_mapping_policy|*_ranking_policy|rank_file_*|*_schedule_local|*_oversubscribe)"),
    MCA("hwloc_*_@(binding_policy|cpu_list|cpu_set|use_hwthreads_as_cpus|report_bindings)"),
    MCA("@(orte_rankfile|orte_default_hostfile|orte_rsh_agent|plm_rsh_agent)")};

/* That of the first program that links an MPI library, or else of the launcher behind Pin. */
static struct installation find_installation(const struct parser *p, const struct command *command)
{
    enum { MAX_PROGRAMS = 16 }; /* each costs a search of PATH */
    struct installation mpi = {0};
    for (size_t i = 0; i < MIN(command->nsegments, MAX_PROGRAMS) && !mpi.library; i++) {
        char *program = command_program(command, i, p);
        installation_clear(&mpi);
        mpi = installation_find(&p->layers[LAYER_INHERITED], program);
        free(program);
    }
    return mpi;
}

static unsigned kind_of_hydra(const struct installation *mpi)
{
    return installation_is_intel(mpi) ? HYDRA | INTEL_HYDRA : HYDRA;
}

/* The launcher that would have run if Pin's link were not in front of it. */
static unsigned launcher_behind(const struct parser *p)
{
    if (is_one_of(p->name, "oshrun"))
        return OPEN_MPI;
    if (own_launcher_is_hydra(&p->layers[LAYER_INHERITED]))
        return kind_of_hydra(&p->mpi);
    if (is_one_of(p->name, "mpiexec.hydra mpirun_rsh"))
        return HYDRA;
    return installation_is_open_mpi(&p->mpi) ? OPEN_MPI : ANY_LAUNCHER;
}

void library_find(struct parser *p, const struct command *command)
{
    bool has_ranks = command->nsegments > 1 || command_option(command, 0, "-n");
    if (command_has(command, "--no-wireup") || (p->is_sweep && !has_ranks))
        return;
    p->mpi = find_installation(p, command);
    if (p->mpi.library)
        p->files_of = installation_is_open_mpi(&p->mpi) ? OPEN_MPI : kind_of_hydra(&p->mpi);
    else if (p->is_link)
        p->files_of = launcher_behind(p);
    /* A script may run any library, and its user set the variables for this very launch. */
    p->variables_of = p->files_of ?: ANY_LAUNCHER;
}

bool library_reads_variable(const struct parser *p, const char *name)
{
    if (pin_matches_any(for_every_job, PIN_COUNT(for_every_job), name))
        return true;
    if (after_prefix(name, MCA("")))
        return p->variables_of & OPEN_MPI;
    return p->variables_of & (after_prefix(name, "I_MPI_") ? INTEL_HYDRA : HYDRA);
}

bool library_fills_hosts(const struct parser *p)
{
    if (!p->is_link || !p->files_of || p->files_of == ANY_LAUNCHER)
        return p->as_mpirun;
    return p->files_of & (OPEN_MPI | INTEL_HYDRA);
}
