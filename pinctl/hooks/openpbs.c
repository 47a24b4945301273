/* OpenPBS: only its Python hook can count a job's slots, so that passes them as --slots. */
#include "pinctl/hooks/batch.h"

static int find_share(struct batch_job *job, struct pin_error *err)
{
    if (batch_adopt_cpuset(job, "pbs_jobs.service/jobid") || job->wanted.slots)
        return 0;
    return pin_fail(err, PIN_INVALID, "it has no ncpus on this host");
}

/* A job that has only just begun may lack its record, and so lose its reservation to another's
 * begin. The hook therefore reserves again at each launch, and drops nothing then. */
static json_object *list_jobs(const struct batch_job *job, struct pin_error *err)
{
    const char *home = batch_variable("PBS_HOME", "/var/spool/pbs");
    return job->pid ? NULL : batch_spooled_jobs(job, home, err);
}

const struct batch_system batch_openpbs = {"openpbs", find_share, list_jobs, NULL};
