/* pinctl wait. */
#include <signal.h>

#include "pinctl/commands.h"
#include "pinctl/jobs/arguments.h"
#include "pinctl/jobs/as_user.h"
#include "pinctl/jobs/lookup.h"

/* The first is pinrun's for a fault of its own: 1 would pass for the job's. */
enum { EXIT_NO_JOB = 125, EXIT_KILLED = 128 + SIGKILL };

/* Returns the job's status, or -1. */
static int await_end(struct job_lookup *job, struct pin_error *err)
{
    if (!job->record && pin_control_await_end(job->live.control) < 0)
        return pin_fail_errno(err, "cannot wait for job %s", job->live.id);
    int has_ended;
    while ((has_ended = job_has_ended(job, err)) == 0)
        job_lookup_pause(job);
    if (has_ended < 0)
        return -1;
    int64_t status = job->record ? job->record->status : job->live.status;
    return status < 0 ? EXIT_KILLED : (int)status;
}

int ctl_wait(char **args)
{
    struct ctl_option user = {.name = "--user", .takes_value = true};
    int first_failure = jobs_parse("wait", args, &user, 1, SIZE_MAX);
    if (first_failure)
        return first_failure;
    if (jobs_become_user(user.value) != 0)
        return EXIT_NO_JOB;
    struct job_lookup job = JOB_LOOKUP_NONE;
    for (; *args; args++) {
        struct pin_error err;
        int status = job_look_up(&job, *args, &err) < 0 ? -1 : await_end(&job, &err);
        if (status < 0)
            ctl_refuse(&err);
        first_failure = first_failure ?: status < 0 ? EXIT_NO_JOB : status;
    }
    job_lookup_clear(&job);
    return first_failure;
}
