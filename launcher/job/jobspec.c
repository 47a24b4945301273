#include "launcher/job/jobspec.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/job/settings.h"
#include "launcher/job/task.h"

static json_object *segment_to_json(const struct segment *segment, const char *here, bool of_sweep)
{
    const char *wanted = segment->directory ?: here;
    char *directory = *wanted == '/' || (of_sweep && task_is_named_in(wanted))
                          ? xstrdup(wanted)
                          : xformat("%s/%s", here, wanted);
    json_object *json = PIN_OBJECT(
        {"argv", strings_to_json(&segment->argv)}, {"directory", pin_json_text(directory)},
        {"path", pin_json_text(segment->path)}, {"inherited", strings_to_json(&segment->inherited)},
        {"settings", strings_to_json(&segment->settings)},
        {"width_unasked", pin_json_bool(segment->width_unasked)},
        {"is_per_task", pin_json_bool(of_sweep && task_chooses_program(segment))});
    free(directory);
    return json;
}

static json_object *limits_to_json(void)
{
    json_object *limits = json_object_new_array();
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
        getrlimit(resource, &limit);
        /* Signed, which keeps RLIM_INFINITY exact as -1. */
        pin_json_append(&limits, pin_json_int(limit.rlim_cur));
        pin_json_append(&limits, pin_json_int(limit.rlim_max));
    }
    return limits;
}

static void add_process_state(json_object **json)
{
    mode_t mask = umask(0);
    umask(mask);
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    struct winsize window = {0};
    bool terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
    pin_json_put(json, "limits", limits_to_json());
    pin_json_put(json, "umask", pin_json_int(mask));
    pin_json_put(json, "ignores_hangup", pin_json_bool(hangup.sa_handler == SIG_IGN));
    pin_json_put(json, "has_terminal", pin_json_bool(terminal));
    pin_json_put(json, "rows", pin_json_int(window.ws_row));
    pin_json_put(json, "columns", pin_json_int(window.ws_col));
}

json_object *jobspec_to_json(const struct job *job, struct pin_error *err)
{
    /* As the shell spells it: behind an automounter's links, only that may exist elsewhere. */
    char *here = get_current_dir_name();
    if (!here) {
        pin_fail(err, PIN_INVALID, "the working directory is gone; change to one that exists");
        return NULL;
    }
    json_object *segments = json_object_new_array();
    for (size_t i = 0; i < job->nsegments; i++)
        pin_json_append(&segments, segment_to_json(&job->segments[i], here, job->sweep.values));

    char id[PIN_NAME_SIZE], token[PIN_KEY_SIZE], secret[SECRET_SIZE];
    pin_job_id(id);
    pin_random_token(token, sizeof token);
    pin_random_token(secret, sizeof secret);
    json_object *json = PIN_OBJECT({"id", pin_json_text(id)}, {"token", pin_json_text(token)},
                                   {"secret", pin_json_text(secret)}, {"segments", segments},
                                   {"directory", pin_json_text(here)});
    settings_to_json(job, &json);
    add_process_state(&json);
    free(here);
    return must(json);
}

static void job_from_json(struct job *job, json_object *json, struct pin_error *err)
{
    job->nsegments = pin_get_length(json, "segments", err);
    job->segments = xcalloc(job->nsegments, sizeof *job->segments);
    for (size_t i = 0; i < job->nsegments; i++) {
        json_object *item = pin_get_item(json, "segments", i);
        job->segments[i] =
            (struct segment){.argv = strings_from_json(item, "argv"),
                             .directory = xstrdup(pin_get_text(item, "directory", err)),
                             .path = xstrdup_unless_empty(pin_get_text(item, "path", err)),
                             .inherited = strings_from_json(item, "inherited"),
                             .settings = strings_from_json(item, "settings"),
                             .width_unasked = pin_get_bool(item, "width_unasked", err),
                             .is_per_task = pin_get_bool(item, "is_per_task", err)};
    }
    settings_from_json(job, json, err);
}

static bool has_programs(const struct job *job)
{
    for (size_t i = 0; i < job->nsegments; i++) {
        if (job->segments[i].argv.count == 0)
            return false;
    }
    return job->nsegments > 0;
}

int jobspec_from_json(struct jobspec *jobspec, json_object *json, struct pin_error *err)
{
    *err = (struct pin_error){0};
    *jobspec =
        (struct jobspec){.umask = (mode_t)pin_get_int(json, "umask", 0777, err),
                         .ignores_hangup = pin_get_bool(json, "ignores_hangup", err),
                         .has_terminal = pin_get_bool(json, "has_terminal", err),
                         .rows = (unsigned short)pin_get_int(json, "rows", USHRT_MAX, err),
                         .columns = (unsigned short)pin_get_int(json, "columns", USHRT_MAX, err)};
    snprintf(jobspec->directory, sizeof jobspec->directory, "%s",
             pin_get_text(json, "directory", err));
    snprintf(jobspec->id, sizeof jobspec->id, "%s", pin_get_text(json, "id", err));
    snprintf(jobspec->token, sizeof jobspec->token, "%s", pin_get_text(json, "token", err));
    snprintf(jobspec->secret, sizeof jobspec->secret, "%s", pin_get_text(json, "secret", err));
    for (size_t i = 0; i < RLIM_NLIMITS; i++)
        jobspec->limits[i] =
            (struct rlimit){(rlim_t)json_object_get_int64(pin_get_item(json, "limits", 2 * i)),
                            (rlim_t)json_object_get_int64(pin_get_item(json, "limits", 2 * i + 1))};
    job_from_json(&jobspec->job, json, err);
    if (!has_programs(&jobspec->job))
        return pin_fail(err, PIN_INVALID, "the job has no program");
    return err->code ? -1 : 0;
}
