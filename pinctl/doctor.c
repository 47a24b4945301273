/* pinctl doctor: what is wrong with this node, and what to do. */
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/doctor/checks.h"
#include "pinctl/sample/observe.h"

enum { REPORT_VERSION = 1, EXIT_FINDING = 1 };

static json_object *examine(struct pin_error *err)
{
    struct observer observer;
    struct sample sample = {0};
    json_object *report = NULL;
    if (observer_init(&observer, err) == 0 && observe_all(&observer, &sample, err) == 0) {
        report = PIN_OBJECT({"version", pin_json_int(REPORT_VERSION)},
                            {"host", pin_json_text(pin_get_text(sample.status, "host", NULL))},
                            {"hidden", pin_json_bool(sample.partial)},
                            {"findings", checks_run(&sample)});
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
    size_t count = pin_get_length(report, "findings", NULL);
    printf("%s: %s%s\n", pin_get_text(report, "host", NULL),
           count ? phrase("%zu finding%s", count, PIN_PLURAL(count)).text : "nothing wrong found",
           pin_get_bool(report, "hidden", NULL) ? " (some processes are hidden from here)" : "");
    for (size_t i = 0; i < count; i++) {
        putchar('\n');
        finding_draw(&screen, pin_get_item(report, "findings", i));
    }
}

int ctl_doctor(char **args)
{
    struct ctl_option json = {.name = "--json"};
    int status = ctl_parse(args, &json, 1, NULL);
    if (status)
        return status;
    struct pin_error err = {0};
    json_object *report = examine(&err);
    const char *line = pin_json_line(report);
    if (report && !line)
        pin_fail_memory(&err);
    if (!line)
        status = ctl_refuse(&err);
    else if (json.value)
        puts(line);
    else
        draw(report);
    if (pin_get_length(report, "findings", NULL) > 0)
        status = EXIT_FINDING;
    json_object_put(report);
    return status;
}
