/* pinctl doctor: what is wrong with this node, and what to do. */
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/display/display.h"
#include "pinctl/doctor/checks.h"
#include "pinctl/hosts.h"
#include "pinctl/sample/observe.h"

enum { REPORT_VERSION = 1, EXIT_FINDING = 1 };

static size_t count_jobs(const struct sample *sample)
{
    size_t count = 0;
    for (size_t i = 0; i < sample->njobs; i++)
        count += !sample->jobs[i].reservation;
    return count;
}

static json_object *examine(struct pin_error *err)
{
    struct observer observer;
    struct sample sample = {0};
    json_object *report = NULL;
    if (observer_init(&observer, err) == 0 && observe_all(&observer, &sample, err) == 0) {
        report = PIN_OBJECT({"version", pin_json_int(REPORT_VERSION)},
                            {"host", pin_json_text(pin_get_text(sample.status, "host", NULL))},
                            {"hidden", pin_json_bool(sample.partial)},
                            {"jobs", pin_json_int(count_jobs(&sample))},
                            {"findings", checks_run(&sample)});
        static const char *const copied[] = {"memory", "gpus"};
        for (size_t i = 0; i < PIN_COUNT(copied); i++) {
            if (pin_get(sample.status, copied[i]))
                pin_json_put(&report, copied[i],
                             json_object_get(pin_get(sample.status, copied[i])));
        }
        if (!report)
            pin_fail_memory(err);
    }
    sample_clear(&sample);
    observer_clear(&observer);
    return report;
}

static void draw(json_object *report)
{
    struct screen screen = screen_for(stdout);
    if (pin_get(report, "error")) {
        display_unreachable(&screen, report);
        return;
    }
    size_t count = pin_get_length(report, "findings", NULL);
    /* Ranks that spin in a deadlock look like ranks that work. */
    bool may_hang = count == 0 && pin_get_int(report, "jobs", INT64_MAX, NULL) > 0;
    printf("%s: %s%s%s\n", pin_get_text(report, "host", NULL),
           count ? phrase("%zu finding%s", count, PIN_PLURAL(count)).text : "nothing wrong found",
           pin_get_bool(report, "hidden", NULL) ? " (some processes are hidden from here)" : "",
           may_hang ? "; if a job hangs, 'pinctl stacks JOB' shows where" : "");
    for (size_t i = 0; i < count; i++) {
        putchar('\n');
        finding_draw(&screen, pin_get_item(report, "findings", i));
    }
}

/* Healthy hosts take a line each. */
static void draw_hosts(json_object *reports)
{
    bool was_long = false;
    for (size_t i = 0; i < pin_get_length(reports, "hosts", NULL); i++) {
        json_object *report = pin_get_item(reports, "hosts", i);
        bool is_long = pin_get_length(report, "findings", NULL) > 0;
        if (i > 0 && (is_long || was_long))
            putchar('\n');
        draw(report);
        was_long = is_long;
    }
}

/* Returns the exit status, as hosts_run() does. */
static int examine_here(json_object **report)
{
    struct pin_error err = {0};
    if (!(*report = examine(&err)))
        return ctl_refuse(&err);
    return pin_get_length(*report, "findings", NULL) > 0 ? EXIT_FINDING : 0;
}

int ctl_doctor(char **args)
{
    struct ctl_option options[] = {{.name = "--json"},
                                   {.name = "--hosts", .takes_value = true, .is_list = true}};
    int status = ctl_parse(args, options, PIN_COUNT(options), NULL);
    if (status)
        return status;
    const char *hosts = options[1].value;
    json_object *report;
    status = hosts ? hosts_run(hosts, (const char *[]){"doctor", "--json", NULL}, &report)
                   : examine_here(&report);
    if (!report)
        return status;
    struct pin_error err = {0};
    if (!options[0].value)
        (hosts ? draw_hosts : draw)(report);
    else if (display_json(report, &err) < 0)
        status = ctl_refuse(&err);
    json_object_put(report);
    return status;
}
