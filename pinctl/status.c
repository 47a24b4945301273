/* pinctl status, metrics and free. */
#include <stdlib.h>
#include <string.h>

#include "libpin/client/client.h"
#include "libpin/client/rundir.h"
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/display/display.h"
#include "pinctl/display/snapshot.h"
#include "pinctl/pinrun.h"

static int show(int (*view)(json_object *status, struct pin_error *err))
{
    struct pin_error err = {0};
    json_object *status = pin_call_status(&err);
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

static int as_json(json_object *status, struct pin_error *err)
{
    const char *line = pin_json_line(status);
    if (!line)
        return pin_fail_memory(err);
    puts(line);
    return 0;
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
    json_object *statuses = ctl_ask_hosts(hosts, &err);
    if (!statuses)
        return err.code == PIN_INVALID ? CTL_EXIT_USAGE : ctl_refuse(&err);
    struct screen screen = screen_for(stdout);
    int status = 0;
    for (size_t i = 0; i < pin_get_length(statuses, "hosts", NULL); i++) {
        if (pin_get(pin_get_item(statuses, "hosts", i), "error"))
            status = CTL_EXIT_REFUSED;
    }
    if ((json ? as_json(statuses, &err) : display_hosts(&screen, statuses, &err)) < 0)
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
    return options[1].value ? show_hosts(options[1].value, json) : show(json ? as_json : as_text);
}

int ctl_metrics(char **args)
{
    int status = ctl_parse(args, NULL, 0, NULL);
    return status ? status : show(display_metrics);
}

int ctl_free(char **args)
{
    int status = ctl_parse(args, NULL, 0, NULL);
    return status ? status : show(as_free_list);
}
