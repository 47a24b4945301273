/* The commands that make, enter and end a batch job's reservation by hand. */
#include <stdio.h>
#include <unistd.h>

#include "pinctl/args.h"
#include "pinctl/commands.h"
#include "pinctl/hooks/reservation.h"

/* The job's id comes before the options. */
static int parse(char **args, struct ctl_option options[], size_t noptions, char ***operands)
{
    if (!*args || !**args || **args == '-')
        return ctl_usage("the batch job's id must follow the command, as in: release 14.n1");
    return ctl_parse(args + 1, options, noptions, operands);
}

static int finish(json_object *reply, const struct pin_error *err)
{
    int status = reply ? 0 : ctl_refuse(err);
    json_object_put(reply);
    return status;
}

static int reserve(const struct reservation *wanted)
{
    struct pin_error err = {0};
    json_object *reply = reservation_make(wanted, &err);
    if (*pin_get_text(reply, "warning", NULL))
        ctl_say("warning: job %s %s", wanted->job, pin_get_text(reply, "warning", NULL));
    if (pin_get_bool(reply, "shared", NULL))
        ctl_say("warning: job %s shares cores: %s", wanted->job,
                pin_get_text(reply, "reason", NULL));
    if (reply)
        puts(pin_get_text(reply, "cpus", NULL));
    return finish(reply, &err);
}

int ctl_reserve(char **args)
{
    struct ctl_option options[] = {{.name = "--user", .takes_value = true},
                                   {.name = "--cores", .takes_value = true},
                                   {.name = "--cpus", .takes_value = true}};
    int status = parse(args, options, PIN_COUNT(options), NULL);
    const char *cores = options[1].value, *cpus = options[2].value;
    struct reservation wanted = {.job = *args, .user = options[0].value};
    if (status)
        return status;
    if (!wanted.user || !cores == !cpus)
        return ctl_usage("reserve needs --user, and either --cores or --cpus");
    if (cores && (wanted.slots = (long)ctl_number(cores, PIN_MAX_CPUS)) < 1)
        return ctl_usage("--cores needs a number from 1 to %d, not '%s'", PIN_MAX_CPUS, cores);
    if (cpus && (!*cpus || !(wanted.cpus = pin_set_parse(cpus, NULL))))
        return ctl_usage("--cpus needs a list such as 0-3,8, not '%s'", cpus);
    status = reserve(&wanted);
    reservation_clear(&wanted);
    return status;
}

int ctl_enter(char **args)
{
    struct ctl_option option = {.name = "--pid", .takes_value = true};
    char **command = args;
    int status = parse(args, &option, 1, &command);
    if (status)
        return status;
    if (!option.value == !*command)
        return ctl_usage("enter needs either --pid or a command, as in: enter 14.n1 -- bash");
    pid_t pid = option.value ? (pid_t)ctl_number(option.value, INT32_MAX) : getpid();
    if (pid < 1)
        return ctl_usage("--pid needs the id of a process, not '%s'", option.value);

    struct pin_error err = {0};
    status = finish(reservation_enter(*args, (struct entrant){.pid = pid}, &err), &err);
    if (status || !*command)
        return status;
    execvp(*command, command);
    pin_fail_errno(&err, "cannot run %s", *command);
    return ctl_refuse(&err);
}

int ctl_release(char **args)
{
    struct pin_error err = {0};
    int status = parse(args, NULL, 0, NULL);
    return status ? status : finish(reservation_release(*args, &err), &err);
}
