/* The jobs that run here now show whether the hooks work in fact. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/client/ask.h"
#include "libpin/sys/proc.h"
#include "pinctl/hooks/check.h"

/* The batch job that a process's environment names, or "". */
static struct check_text job_of(pid_t pid)
{
    FILE *file = fopen(check_format("/proc/%d/environ", pid).text, "re");
    char *assignment = NULL;
    size_t size = 0;
    const char *id = NULL;
    while (file && !id && getdelim(&assignment, &size, '\0', file) > 0)
        id = pin_batch_job_id((char *[]){assignment, NULL});
    struct check_text job = check_format("%.*s", PIN_NAME_SIZE, id ?: "");
    free(assignment);
    if (file)
        fclose(file);
    return job;
}

/* For each job with a process here, when the first of them started. Root's are left out, since
 * hooks have the job's variables before it has its cores. */
static json_object *find_running(void)
{
    json_object *jobs = json_object_new_object();
    DIR *proc = opendir("/proc");
    for (pid_t pid; (pid = pin_proc_next(proc));) {
        if (pin_proc_owner(pid) == 0)
            continue;
        struct check_text job = job_of(pid);
        time_t started = *job.text ? check_start_time(pid) : 0;
        if (started && started < (pin_get_int(jobs, job.text, INT64_MAX, NULL) ?: INT64_MAX))
            pin_json_put(&jobs, job.text, pin_json_int(started));
    }
    if (proc)
        closedir(proc);
    return jobs;
}

static json_object *find_reserved(void)
{
    json_object *status = reservation_status(NULL);
    json_object *ids = status ? json_object_new_array() : NULL;
    for (size_t i = 0; i < pin_get_length(status, "jobs", NULL); i++) {
        json_object *job = pin_get_item(status, "jobs", i);
        if (pin_get_bool(job, "reservation", NULL))
            pin_json_append(&ids, pin_json_text(pin_get_text(job, "job", NULL)));
    }
    json_object_put(status);
    return ids;
}

static void report_unreserved(struct check *check, const char *id, time_t started)
{
    if (started < check->changed)
        check_warn(check, "let it end; until then other jobs may get the cores that it uses",
                   "job %s has no cores of its own, as it is older than the hooks or the daemon",
                   id);
    else
        check_fault(check, "mend any fault above; 'journalctl -t pinctl' has the hook's reason",
                    "job %s runs without cores of its own", id);
}

/* A job that begins or ends meanwhile is no fault, so each finding is seen on both sides of the
 * question to the other party. */
static void compare(struct check *check, const struct hook_checker *checker, json_object *running,
                    json_object *reserved)
{
    size_t confirmed = 0;
    json_object_object_foreach(running, id, started)
    {
        if (checker->has_job(check, id) != 1)
            continue;
        json_object *still_running = pin_json_lists(reserved, id) ? NULL : find_running();
        if (pin_get(still_running, id))
            report_unreserved(check, id, json_object_get_int64(started));
        confirmed += pin_json_lists(reserved, id);
        json_object_put(still_running);
    }
    if (confirmed)
        check_ok(check, "%zu running job%s got cores from the hooks", confirmed,
                 PIN_PLURAL(confirmed));
}

static void find_ended(struct check *check, const struct hook_checker *checker,
                       json_object *reserved)
{
    for (size_t i = 0; i < json_object_array_length(reserved); i++) {
        const char *id = json_object_get_string(json_object_array_get_idx(reserved, i));
        json_object *still_reserved = checker->has_job(check, id) == 0 ? find_reserved() : NULL;
        if (still_reserved && pin_json_lists(still_reserved, id))
            check_warn(check,
                       check_format("pinctl release '%s', or wait for the next job", id).text,
                       "job %s has ended, but no epilogue gave its cores back", id);
        json_object_put(still_reserved);
    }
}

void check_jobs(struct check *check, const struct hook_checker *checker)
{
    json_object *running = find_running(), *reserved = find_reserved();
    if (running && reserved) {
        compare(check, checker, running, reserved);
        find_ended(check, checker, reserved);
    }
    json_object_put(running);
    json_object_put(reserved);
}

int check_pbs_has_job(const char *home, const char *id)
{
    json_object *ids = pbs_list_jobs(&(struct hook_job){.wanted.job = id}, home, NULL);
    int has = ids ? pin_json_lists(ids, id) : -1;
    json_object_put(ids);
    return has;
}
