/* pinctl drain, resume and shutdown. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/client/client.h"
#include "libpin/client/rundir.h"
#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/hosts.h"

enum { EXIT_TIMEOUT_MS = 5000 };

/* The daemon's end of the connection closes when it exits. */
static int await_exit(int connection, struct pin_error *err)
{
    struct pollfd watch = {.fd = connection, .events = POLLIN};
    char rest[256];
    for (int64_t deadline = pin_now() + EXIT_TIMEOUT_MS, left; (left = deadline - pin_now()) > 0;) {
        if (poll(&watch, 1, (int)left) > 0 && read(connection, rest, sizeof rest) <= 0)
            return 0;
    }
    return pin_fail(err, PIN_UNREACHABLE,
                    "the daemon agreed to stop but still runs after %d s; killing it harms no job",
                    EXIT_TIMEOUT_MS / 1000);
}

/* The list may stand before the options or after them. */
static int parse_list(char **args, struct ctl_option options[], size_t noptions, const char **list)
{
    int status = ctl_parse(args, options, noptions, &args);
    if (status)
        return status;
    if (!(*list = *args))
        return ctl_usage("name the CPUs in a list such as 0-3,8");
    hwloc_bitmap_t cpus = **list ? pin_set_parse(*list, NULL) : NULL;
    if (!cpus)
        return ctl_usage("name the CPUs in a list such as 0-3,8, not '%.80s'", *list);
    hwloc_bitmap_free(cpus);
    return ctl_parse(args + 1, options, noptions, NULL);
}

/* Takes over the request. */
static int change_drains(json_object *request, bool names_jobs)
{
    struct pin_error err = {0};
    struct pin_reply reply;
    int status = pin_call(request, &reply, &err) < 0 ? ctl_refuse(&err) : 0;
    for (size_t i = 0; names_jobs && i < pin_get_length(reply.body, "jobs", NULL); i++)
        ctl_say("job %s keeps its cores until it ends",
                json_object_get_string(pin_get_item(reply.body, "jobs", i)));
    if (!status && !pin_get_bool(reply.body, "system", NULL) && !getenv("PIND_DIR") &&
        pin_rundir_has_system())
        ctl_say("the system's pind is not running, so this went to your own, and binds only you");
    pin_reply_clear(&reply);
    return status;
}

/* A host that fails does not keep the others from changing. */
static int change_drains_on(const char *hosts, const char *const words[])
{
    json_object *answers;
    int status = hosts_run(hosts, words, &answers);
    for (size_t i = 0; i < pin_get_length(answers, "hosts", NULL); i++) {
        json_object *answer = pin_get_item(answers, "hosts", i);
        if (pin_get(answer, "error"))
            ctl_say("%s: %s", pin_get_text(answer, "host", NULL),
                    pin_get_text(answer, "error", NULL));
    }
    json_object_put(answers);
    return status;
}

int ctl_drain(char **args)
{
    struct ctl_option options[] = {{.name = "--reason", .takes_value = true},
                                   {.name = "--hosts", .takes_value = true, .is_list = true}};
    const char *list;
    int status = parse_list(args, options, PIN_COUNT(options), &list);
    if (status)
        return status;
    char option[1024]; /* more than the daemon takes */
    snprintf(option, sizeof option, "--reason=%s", options[0].value ?: "");
    pin_make_printable(option);
    if (options[1].value)
        return change_drains_on(options[1].value, (const char *[]){"drain", list, option, NULL});
    return change_drains(PIN_REQUEST("drain", {"cpus", pin_json_text(list)},
                                     {"reason", pin_json_text(option + strlen("--reason="))}),
                         true);
}

int ctl_resume(char **args)
{
    struct ctl_option hosts = {.name = "--hosts", .takes_value = true, .is_list = true};
    const char *list;
    int status = parse_list(args, &hosts, 1, &list);
    if (status)
        return status;
    if (hosts.value)
        return change_drains_on(hosts.value, (const char *[]){"resume", list, NULL});
    return change_drains(PIN_REQUEST("resume", {"cpus", pin_json_text(list)}), false);
}

int ctl_shutdown(char **args)
{
    int status = ctl_parse(args, NULL, 0, NULL);
    if (status)
        return status;
    struct pin_error err = {0};
    struct pin_reply reply;
    if (pin_call_running(PIN_REQUEST("shutdown", {0}), &reply, &err) < 0 ||
        (reply.body && await_exit(reply.connection, &err) < 0))
        status = ctl_refuse(&err);
    pin_reply_clear(&reply);
    return status;
}
