#include "launcher/agent/setup/savings.h"

#include "launcher/agent/devices/inventory.h"
#include "launcher/agent/setup/topology.h"
#include "launcher/agent/setup/tuning.h"
#include "launcher/mpi/features.h"
#include "launcher/mpi/program_code.h"

static bool is_wanted(const struct part *part)
{
    const struct job *job = &part->jobspec->job;
    return !job->no_tuning && !job->no_wireup && !job->runs_pinrun;
}

/* A tool may have settings of its own, like any wrapper, and all ranks must agree on theirs. */
static bool wants_variables(const struct part *part)
{
    return is_wanted(part) && part->jobspec->job.tools.count == 0;
}

static void tune(struct part *part, unsigned absent, bool alone)
{
    if (part->is_tuned || !wants_variables(part))
        return;
    part->is_tuned = true;
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
        struct program *program = &part->programs[i];
        if (program->file)
            tuning_apply(&(struct tuning_case){&program->config, program->file, absent, alone},
                         &program->env, &part->tuning);
    }
}

void savings_init(struct part *part, bool alone)
{
    bool loads_mpi = false;
    part->provides_topology = is_wanted(part);
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
        const struct program *program = &part->programs[i];
        part->provides_topology &= !tuning_has_own_topology(&program->env);
        loads_mpi |= program->file && tuning_loads_mpi(&program->config.mpi, program->file);
    }
    if (loads_mpi && wants_variables(part))
        part->absent_hardware = inventory_absent("");
    if (alone)
        tune(part, part->absent_hardware, true);
}

void savings_tune(struct part *part, unsigned absent)
{
    tune(part, absent, false);
}

/* What a GPU's driver lists depends on each rank's variables, so Pin cannot ask it for them. */
static bool would_find_more(const struct program *program)
{
    return inventory_has_gpu("") && features_hwloc_asks_gpus(&program->config.mpi, &program->env);
}

/* The variables reach every hwloc in the rank and below it. One of release 1 cannot read the file,
 * and any would take another machine's topology for this one's. */
static bool may_export_to(const struct program *program)
{
    return features_searches_host(&program->config.mpi) &&
           program_code_is_self_contained(program->file, &program->env) &&
           !would_find_more(program);
}

void savings_export_topology(struct part *part, const char *folder)
{
    if (!part->provides_topology || !wants_variables(part))
        return;
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
        struct program *program = &part->programs[i];
        if (!may_export_to(program))
            continue;
        const char *file = topology_whole_file_in(folder);
        if (!file)
            return;
        tuning_set(&program->env, "HWLOC_XMLFILE", file);
        tuning_set(&program->env, "HWLOC_THISSYSTEM", "1");
        tuning_set(&program->env, "HWLOC_THISSYSTEM_ALLOWED_RESOURCES", "1");
        /* These are slow to load, and libxml complains where the file is out of reach. */
        tuning_set(&program->env, "HWLOC_PLUGINS_BLACKLIST",
                   "hwloc_xml_libxml,hwloc_gl,hwloc_opencl");
    }
}

const char *savings_topology_file(const struct part *part, const char *folder)
{
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
        if (part->programs[i].segment && would_find_more(&part->programs[i]))
            return NULL;
    }
    return topology_file_in(folder);
}
