/* pinctl status, metrics and free. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/client/client.h"
#include "libpin/client/gpu_status.h"
#include "libpin/client/rundir.h"
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/display/display.h"
#include "pinctl/display/gpus.h"
#include "pinctl/display/snapshot.h"
#include "pinctl/hosts.h"
#include "pinctl/sample/unpinned.h"

/* Long enough for the scheduler to give several busy processes a turn each, and too short to
 * notice. */
enum { MEASURING_MS = 40 };

/* Besides this one. */
static bool any_thread_runs(void)
{
    char text[128];
    if (pin_read_text(AT_FDCWD, "/proc/loadavg", text, sizeof text) < 0)
        return true;
    return !strstr(text, " 1/"); /* "0.02 0.05 0.01 1/342 4711" */
}

static int measure(struct pin_cpuuse *use, struct pin_error *err)
{
    if (pin_cpuuse_update(use, err) < 0)
        return -1;
    usleep(1000 * (useconds_t)MAX(use->when + MEASURING_MS - pin_now(), 0));
    return pin_cpuuse_update(use, err);
}

/* The daemon's status with what pinctl adds to it. An idle host is not watched at all. */
static json_object *get_full_status(struct pin_error *err)
{
    bool is_idle = !any_thread_runs(); /* before the daemon is woken */
    json_object *status = pin_call_status(err);
    if (!status)
        return NULL;
    *err = (struct pin_error){0};
    struct pin_cpuuse use = {0};
    bool pretend = pin_get_bool(pin_get(status, "daemon"), "pretend", NULL);
    if ((is_idle || pretend || measure(&use, err) == 0) && unpinned_add(status, &use, err) == 0)
        pin_status_add_gpu_use(status, GPU_TIMEOUT_MS, err);
    pin_cpuuse_clear(&use);
    if (!err->code)
        return status;
    json_object_put(status);
    return NULL;
}

static json_object *get_free_cores(struct pin_error *err)
{
    struct pin_reply reply;
    json_object *status = NULL;
    if (pin_call(PIN_REQUEST("status", {"only", pin_json_text("free")}), &reply, err) == 0)
        status = json_object_get(reply.body);
    pin_reply_clear(&reply);
    return status;
}

static int show(json_object *(*get)(struct pin_error *),
                int (*view)(json_object *status, struct pin_error *err))
{
    struct pin_error err = {0};
    json_object *status = get(&err);
    bool failed = !status || view(status, &err) < 0;
    bool own = !pin_get_bool(pin_get(status, "daemon"), "system", NULL);
    if (!failed && own && !getenv("PIND_DIR") && pin_rundir_has_system())
        ctl_say("the system's pind is not running, so this is your own, which knows no batch jobs");
    json_object_put(status);
    return failed ? ctl_refuse(&err) : 0;
}

static int as_text(json_object *status, struct pin_error *err)
{
    struct screen screen = screen_for(stdout);
    return display_host(&screen, status, err);
}

static int as_free_list(json_object *status, struct pin_error *err)
{
    hwloc_bitmap_t cpus = pin_set_parse("", err);
    for (size_t i = 0; i < pin_get_length(status, "cores", err) && !err->code; i++) {
        json_object *core = pin_get_item(status, "cores", i);
        if (strcmp(pin_get_text(core, "state", err), "free") == 0)
            core_add_cpus(cpus, core, err);
    }
    char *list = NULL;
    if (!err->code && hwloc_bitmap_list_asprintf(&list, cpus) < 0)
        pin_fail_memory(err);
    if (!err->code)
        puts(list);
    free(list);
    hwloc_bitmap_free(cpus);
    return err->code ? -1 : 0;
}

static int show_hosts(const char *hosts, bool json)
{
    struct pin_error err = {0};
    json_object *statuses;
    int status = hosts_run(hosts, (const char *[]){"status", "--json", NULL}, &statuses);
    if (!statuses)
        return status;
    struct screen screen = screen_for(stdout);
    if ((json ? display_json(statuses, &err) : display_hosts(&screen, statuses, &err)) < 0)
        status = ctl_refuse(&err);
    json_object_put(statuses);
    return status;
}

int ctl_status(char **args)
{
    struct ctl_option options[] = {{.name = "--json"}, {.name = "--hosts", .takes_value = true}};
    int status = ctl_parse(args, options, PIN_COUNT(options), NULL);
    bool json = options[0].value;
    if (status)
        return status;
    if (options[1].value)
        return show_hosts(options[1].value, json);
    return show(get_full_status, json ? display_json : as_text);
}

int ctl_metrics(char **args)
{
    int status = ctl_parse(args, NULL, 0, NULL);
    return status ? status : show(get_full_status, display_metrics);
}

int ctl_free(char **args)
{
    int status = ctl_parse(args, NULL, 0, NULL);
    return status ? status : show(get_free_cores, as_free_list);
}
