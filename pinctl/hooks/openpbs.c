/* OpenPBS: only its Python hook can count a job's slots, so that passes them as --slots. */
#include "pinctl/hooks/system.h"

static int find_cpus(struct hook_job *job, struct pin_error *err)
{
    job->wanted.keeps_size = job->pid; /* only execjob_begin asks the server about the vnodes */
    if (pbs_adopt_cpuset(job, "pbs_jobs.service/jobid") || job->wanted.slots)
        return 0;
    return pin_fail(err, PIN_INVALID, "it has no ncpus on this host");
}

/* A job that has only just begun may lack its record, and so lose its reservation to another's
 * begin. The hook therefore reserves again at each launch, and drops nothing then. */
static json_object *list_jobs(const struct hook_job *job, struct pin_error *err)
{
    const char *home = pin_getenv("PBS_HOME", "/var/spool/pbs");
    return job->pid ? NULL : pbs_list_jobs(job, home, err);
}

const struct hook_system openpbs_hook = {
    .name = "openpbs", .find_cpus = find_cpus, .list_jobs = list_jobs};
