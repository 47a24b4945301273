#include "libpin/client/gpu_status.h"

#include "libpin/client/gpu_look.h"
#include "libpin/sys/proc.h"

/* Takes over the value. Unlike pin_json_put(), it leaves the object to its owner. */
static int set(json_object *object, const char *key, json_object *value)
{
    json_object *reference = json_object_get(object);
    pin_json_put(&reference, key, value);
    json_object_put(reference);
    return reference ? 0 : -1;
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    while (pid > 1 && pid != ancestor)
        pid = pin_proc_parent(pid);
    return pid > 1;
}

/* A rank's orphans pass to its parent. Where the process or a rank is hidden, it is taken to be. */
static bool is_of_job(pid_t pid, json_object *job)
{
    if (pin_proc_parent(pid) == 0)
        return true;
    for (size_t i = 0; i < pin_get_length(job, "ranks", NULL); i++) {
        pid_t rank = (pid_t)pin_get_int(pin_get_item(job, "ranks", i), "pid", INT32_MAX, NULL);
        pid_t agent = pin_proc_parent(rank);
        if (agent == 0 || descends_from(pid, rank) || descends_from(pid, agent))
            return true;
    }
    return false;
}

static bool is_foreign(json_object *holder, json_object *card, json_object *status)
{
    pid_t pid = (pid_t)pin_get_int(holder, "pid", INT32_MAX, NULL);
    for (size_t i = 0; i < pin_get_length(status, "jobs", NULL); i++) {
        json_object *job = pin_get_item(status, "jobs", i);
        if (pin_json_lists(pin_get(card, "jobs"), pin_get_text(job, "job", NULL)) &&
            is_of_job(pid, job))
            return false;
    }
    return true;
}

static int add_holders(json_object *card, json_object *use, json_object *status)
{
    size_t count = pin_get_length(use, "holders", NULL);
    json_object *foreign = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        json_object *holder = pin_get_item(use, "holders", i);
        if (is_foreign(holder, card, status))
            pin_json_append(&foreign, json_object_get(holder));
    }
    if (set(card, "foreign", foreign) < 0 || set(card, "processes", pin_json_int(count)) < 0)
        return -1;
    bool is_unclaimed = pin_get_length(card, "jobs", NULL) == 0;
    return count > 0 && is_unclaimed ? set(card, "state", pin_json_text("foreign")) : 0;
}

static int add_use(json_object *card, json_object *use, json_object *status)
{
    static const char *const figures[] = {"name", "memory_used", "memory_total", "busy_percent"};
    for (size_t i = 0; i < PIN_COUNT(figures); i++) {
        json_object *figure = pin_get(use, figures[i]);
        if (figure && set(card, figures[i], json_object_get(figure)) < 0)
            return -1;
    }
    return pin_get(use, "holders") ? add_holders(card, use, status) : 0;
}

static int add_result(json_object *status, json_object *result)
{
    for (size_t i = 0; i < pin_get_length(status, "gpus", NULL); i++) {
        json_object *card = pin_get_item(status, "gpus", i);
        json_object *use = pin_gpu_find(result, "gpus", pin_get_text(card, "address", NULL));
        if (add_use(card, use, status) < 0)
            return -1;
    }
    const char *problem = pin_get_text(result, "problem", NULL);
    return *problem ? set(status, "gpus_note", pin_json_text(problem)) : 0;
}

int pin_status_add_gpu_use(json_object *status, int timeout_ms, struct pin_error *err)
{
    if (pin_get_length(status, "gpus", NULL) == 0)
        return 0;
    struct pin_gpu_look look = {0};
    int result =
        pin_gpu_look_start(&look, timeout_ms, err) ?: pin_gpu_look_continue(&look, true, err);
    if (result == 0 && add_result(status, look.result) < 0)
        result = pin_fail_memory(err);
    pin_gpu_look_clear(&look);
    return result;
}
