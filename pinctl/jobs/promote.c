/* pinctl promote. */
#include <signal.h>
#include <unistd.h>

#include "libpin/client/client.h"
#include "libpin/sys/clock.h"
#include "pinctl/commands.h"
#include "pinctl/jobs/arguments.h"
#include "pinctl/jobs/lookup.h"

enum { LOOK_MICROSECONDS = 2000 };

/* So that whatever the user does next finds the new order. */
static bool await_queues(struct live_job *job, int64_t time)
{
    int64_t deadline = pin_now() + PIN_CALL_TIMEOUT_MS;
    while (live_job_update(job) && job->promoted < time && job->state != PIN_JOB_RUNNING) {
        if (pin_now() > deadline)
            return false;
        usleep(LOOK_MICROSECONDS);
    }
    return true;
}

static int promote(struct live_job *job, struct pin_error *err)
{
    if (job->state == PIN_JOB_RUNNING)
        return pin_fail(err, PIN_INVALID, "job %s has already started", job->id);
    int64_t time = pin_microseconds_of_day();
    if (live_job_request(
            job, PIN_OBJECT({"request", pin_json_text("promote")}, {"time", pin_json_int(time)}),
            err) < 0)
        return -1;
    if (live_job_is_stopped(job)) {
        ctl_say("job %s is stopped, and moves up when it is continued", job->id);
        return 0;
    }
    if (live_job_signal(job, SIGCONT, err) < 0)
        return -1;
    if (!await_queues(job, time))
        ctl_say("job %s moves up as soon as pind answers on all of its hosts", job->id);
    return 0;
}

int ctl_promote(char **args)
{
    int status = jobs_parse("promote", args, NULL, 0, 1);
    if (status)
        return status;
    struct pin_error err;
    struct live_job job;
    struct job_lookup lookup = JOB_LOOKUP_NONE;
    if (job_require_live(&lookup, *args, &job, &err) < 0 || promote(&job, &err) < 0)
        status = ctl_refuse(&err);
    live_job_close(&job);
    job_lookup_clear(&lookup);
    return status;
}
