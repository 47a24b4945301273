#include "launcher/reach/srun.h"

#include <fnmatch.h>
#include <unistd.h>

/* Stdin goes to every task of a step, hence a step for each host. */
static const char *const options[] = {"--job-name=pinrun",   "--nodes=1",       "--ntasks=1",
                                      "--ntasks-per-node=1", "--overlap",       "--whole",
                                      "--mpi=none",          "--cpu-bind=none", "--export=ALL",
                                      "--unbuffered",        "--chdir=/",       "--quiet"};

/* What srun and the agent need. The agent's environment counts as its host's own, so this host's
 * name and devices must stay out of it. The ranks get the rest from the head. */
static const char *const needed[] = {"SLURM_*",   "_SLURM_*",         "SPANK_*", "KRB5*",
                                     "PIND_*",    "PATH=*",           "HOME=*",  "USER=*",
                                     "LOGNAME=*", "LD_LIBRARY_PATH=*"};

/* srun reads these as options, which were meant for ranks: they would multiply the agent, narrow
 * what it sees, or come between it and its link. */
static const char *const misleading[] = {
    "SLURM_*_PER_TASK",   "SLURM_NTASKS*",  "SLURM_NPROCS",
    "SLURM_*_BIND*",      "SLURM_HINT",     "SLURM_THREADS_PER_CORE",
    "SLURM_CPUS_PER_GPU", "SLURM_EXACT",    "SLURM_EXCLUSIVE",
    "SLURM_DIST*",        "SLURM_HOSTFILE", "SLURM_ARBITRARY*",
    "SLURM_LABELIO",      "SLURM_STD*MODE", "SLURM_DEBUG",
    "SLURM_BCAST*",       "SLURM_GPUS"};

static const struct cure cures[] = {
    {"expired", "the job is over; if this is no job's shell, unset SLURM_JOB_ID", false},
    {"Invalid job id", "if this is no job's shell, unset SLURM_JOB_ID", false},
    {"unrecognized option", "this Slurm lacks an option that Pin needs, so set PIN_RSH=ssh", false},
    {"Resource temporarily unavailable", "end some processes, or raise 'ulimit -u'", true},
    {"", "check that srun can start a task there, or set PIN_RSH=ssh", false},
};

struct shell_command srun_command(const char *srun, const char *host)
{
    struct shell_command command = {.keeps_words = true, .cures = cures};
    strings_add(&command.argv, srun);
    for (size_t i = 0; i < PIN_COUNT(options); i++)
        strings_add(&command.argv, options[i]);
    strings_add(&command.argv, "--nodelist");
    strings_add(&command.argv, host);
    for (char **assignment = environ; *assignment; assignment++) {
        for (size_t i = 0; i < PIN_COUNT(needed); i++) {
            if (fnmatch(needed[i], *assignment, 0) == 0)
                strings_add(&command.env, *assignment);
        }
    }
    for (size_t i = 0; i < PIN_COUNT(misleading); i++)
        env_unset(&command.env, misleading[i]);
    return command;
}
