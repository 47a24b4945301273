#include "launcher/agent/claim/survey.h"

#include <fcntl.h>

#include "launcher/agent/claim/delay.h"
#include "launcher/util/exit.h"
#include "libpin/sys/cgroup.h"

void survey_init(struct survey *survey, struct cores *cores)
{
    *survey = (struct survey){.cores = cores};
    pin_ask_init(&survey->ask);
    survey->ask.job = cores->ask.job;
    survey->ask.batch_job = cores->ask.batch_job;
    survey->ask.shape_only = !cores->jobspec->job.pick_hosts;
    survey->ask.nonblocking = true;
}

/* Without a daemon, the job is still to get as many ranks as with one. */
static json_object *survey_alone(const struct pin_request *request, const char *why)
{
    struct pin_topo *topo = pin_topo_load(NULL, NULL);
    struct pin_shape shape = {0};
    if (topo)
        pin_shape(topo, request, &shape, NULL);
    pin_topo_free(topo);
    json_object *levels = json_object_new_array();
    for (size_t level = 0; level < PIN_LEVELS; level++)
        pin_json_append(&levels, pin_json_int(shape.count[level]));
    return PIN_OBJECT({"error", pin_json_text(why)}, {"shape", levels});
}

static void send_answer(const struct uplink *up, json_object *answer)
{
    char boot[64];
    size_t quota = pin_cpus_within_quota();
    pin_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    pin_json_put(&answer, "boot", pin_json_text(boot));
    pin_json_put(&answer, "quota", pin_json_int(quota));
    if (quota > 0 && (size_t)pin_get_int(answer, "free_cores", PIN_MAX_CPUS, NULL) > quota)
        pin_json_put(&answer, "free_cores", pin_json_int(quota));
    uplink_send(up, FRAME_SURVEYED, 0, must(answer));
}

static void ask_again(void *survey)
{
    survey_start(survey);
}

/* The head times a wait only once it claims. A job that picks hosts has others to choose from. */
static void wait_for_daemon(struct survey *survey, struct pin_error *err)
{
    const struct job *job = &survey->cores->jobspec->job;
    const struct uplink *up = survey->cores->up;
    struct pin_ask *ask = &survey->ask;
    enum delay_verdict verdict = delay_judge(job, ask);
    bool waits = verdict == DELAY_WAIT;
    if (verdict == DELAY_UNCLAIMED || (verdict != DELAY_IS_SHORT && job->pick_hosts)) {
        *err = ask->delay;
        pin_ask_release(ask);
    } else if (verdict == DELAY_FAIL) {
        uplink_fail(up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", ask->delay.text);
    } else if (waits && job->wait_timeout != NO_LIMIT &&
               pin_now() - ask->delayed_since >= job->wait_timeout) {
        uplink_fail(up, FAILURE_OF_HOST, EXIT_FULL,
                    "no cores within the --wait-timeout of %g s: %s",
                    (double)job->wait_timeout / 1000, ask->delay.text);
    } else {
        if (waits && !survey->has_waited)
            uplink_note(up, "waiting for %s: %s", up->name, ask->delay.text);
        survey->has_waited |= waits;
        survey->again = delay_ask_again(survey->cores->base, ask, ask_again, survey);
    }
}

void survey_start(struct survey *survey)
{
    struct cores *cores = survey->cores;
    struct pin_error err = {0};
    struct pin_request request = {.groups = &(struct pin_group){.nranks = 1},
                                  .ngroups = 1,
                                  .excluded = cores->jobspec->job.excluded};
    cores_add_what_was_given(&request);
    event_drop(&survey->again);
    survey->ask.request = &request;
    json_object *answer = pin_ask_survey(&survey->ask, &err);
    if (survey->ask.delayed)
        wait_for_daemon(survey, &err);
    cores->ask.heard |= survey->ask.heard;
    if (!cores->is_wanted)
        cores->absent = err;
    if (err.code == PIN_INVALID)
        uplink_fail(cores->up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
    else if (!survey->ask.delayed)
        send_answer(cores->up, answer ?: survey_alone(&request, err.text));
    survey->ask.request = NULL;
    hwloc_bitmap_free(request.allowed);
    hwloc_bitmap_free(request.allowed_mems);
}
