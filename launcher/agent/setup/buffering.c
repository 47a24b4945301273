#include "launcher/agent/setup/buffering.h"

#include "launcher/mpi/own_launcher.h"
#include "launcher/util/elf.h"

#define OPEN_MPI "lib@(mpi|mpi_*|oshmem).so.@(20|40|80)"
#define MPICH_FAMILY "lib@(mpich*.so.*|mpi?(fort|cxx).so.@(0|12))"

void buffering_by_line(const struct program *program, struct strings *env)
{
    config_files_default(&program->config, env, "OMPI_MCA_ess_base_stream_buffering",
                         "1"); /* release 4 */
    config_files_default(&program->config, env, "OMPI_MCA_ompi_stream_buffering", "1");
}

bool buffering_prepare(struct program *program, const struct jobspec *jobspec)
{
    const struct job *job = &jobspec->job;
    bool wants_lines = jobspec->has_terminal || job->output.line_buffered;
    if (job->no_wireup)
        return wants_lines;
    if (elf_needs(program->file, OPEN_MPI))
        return true;
    bool is_mpich = elf_needs(program->file, MPICH_FAMILY);
    if (!is_mpich && !own_launcher_is_hydra(&program->env)) {
        if (wants_lines || job->output.as_mpirun)
            return true;
        env_default(&program->env, "PYTHONUNBUFFERED", "1");
    }
    env_default(&program->env, "GFORTRAN_UNBUFFERED_PRECONNECTED", "y"); /* as Hydra does */
    if (is_mpich || wants_lines)
        return wants_lines;
    buffering_by_line(program, &program->env);
    return false;
}
