#include "launcher/agent/setup/buffering.h"

#include "launcher/mpi/own_launcher.h"
#include "launcher/util/elf.h"

#define OPEN_MPI "lib@(mpi|mpi_*|oshmem).so.@(20|40|80)"
#define MPICH_FAMILY "lib@(mpich*.so.*|mpi?(fort|cxx).so.@(0|12))"

static void line_buffer_open_mpi(struct program *program)
{
    static const char *const keys[] = {"OMPI_MCA_ess_base_stream_buffering", /* release 4 */
                                       "OMPI_MCA_ompi_stream_buffering"};
    for (size_t i = 0; i < PIN_COUNT(keys); i++)
        site_default(&program->site, &program->env, keys[i], "1");
}

bool buffering_prepare(struct program *program, const struct jobspec *jobspec)
{
    const struct job *job = &jobspec->job;
    bool is_watched = jobspec->has_terminal || job->output.line_buffered;
    if (job->no_wireup)
        return is_watched;
    if (elf_needs(program->file, OPEN_MPI))
        return true;
    bool is_mpich = elf_needs(program->file, MPICH_FAMILY);
    bool under_hydra = is_mpich || own_launcher_is_hydra(&program->env);
    if (!under_hydra && (is_watched || job->output.as_mpirun))
        return true;
    env_default(&program->env, "GFORTRAN_UNBUFFERED_PRECONNECTED", "y"); /* as Hydra does */
    if (!is_mpich && !is_watched)
        line_buffer_open_mpi(program);
    if (!under_hydra)
        env_default(&program->env, "PYTHONUNBUFFERED", "1");
    return is_watched;
}
