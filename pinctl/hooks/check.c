#include "pinctl/hooks/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/sys/proc.h"
#include "pinctl/args.h"

enum { EXIT_FAULTS = 1, EXIT_UNCHECKED = 2 };

PIN_PRINTF(4, 0)
static void report(const struct check *check, const char *verdict, const char *cure,
                   const char *format, va_list args)
{
    char text[PATH_MAX];
    vsnprintf(text, sizeof text, format, args);
    printf("%-7s %s: %s\n", verdict, check->subject, pin_make_printable(text));
    snprintf(text, sizeof text, "%s", cure);
    if (*cure)
        printf("%-7s cure: %s\n", "", pin_make_printable(text));
    fflush(stdout); /* the batch system's commands print on stderr in between */
}

void check_ok(struct check *check, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(check, "ok", "", format, args);
    va_end(args);
}

void check_warn(struct check *check, const char *cure, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(check, "warning", cure, format, args);
    va_end(args);
}

void check_fault(struct check *check, const char *cure, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    report(check, "FAULT", cure, format, args);
    va_end(args);
    check->nfaults++;
}

struct check_text check_format(const char *format, ...)
{
    struct check_text result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

struct check_text check_shipped(const struct hook_script *script)
{
    char prefix[PATH_MAX] = "";
    pin_proc_program(0, prefix);
    for (int level = 0; level < 2; level++)
        *(strrchr(prefix, '/') ?: prefix) = '\0';
    struct check_text hook = check_format("hooks/%s/%s", script->system, script->name);
    struct check_text built = check_format("%s/%s", prefix, hook.text);
    return access(built.text, F_OK) == 0 ? built
                                         : check_format("%s/libexec/pin/%s", prefix, hook.text);
}

char *check_run(const char *const argv[], struct pin_error *err)
{
    struct hook_job job = {.deadline = pin_now() + HOOK_COMMAND_SECONDS * 1000};
    return hook_run_command(&job, argv, err);
}

static void check_enforcement(struct check *check, const char *enforcement)
{
    if (strcmp(enforcement, "none") == 0)
        check_warn(check, "start it without PIND_TOPOLOGY",
                   "it manages a pretend machine, and so confines no job");
    else
        check_ok(check, "it confines jobs by %s", enforcement);
}

/* The unit's cgroup tells that systemd started this daemon, and so whether to ask systemd. */
static void check_starts_at_boot(struct check *check, pid_t pid)
{
    char cgroups[8192];
    pin_read_textf(cgroups, sizeof cgroups, "/proc/%d/cgroup", pid);
    if (!strstr(cgroups, "/pind.service"))
        return;
    char *state = check_run((const char *[]){"systemctl", "is-enabled", "pind", NULL}, NULL);
    if (!state)
        check_warn(check, "systemctl enable pind", "it will not start at the next boot");
    free(state);
}

static void check_system_daemon(struct check *check, json_object *daemon)
{
    pid_t pid = (pid_t)pin_get_int(daemon, "pid", INT_MAX, NULL);
    const char *release = pin_get_text(daemon, "release", NULL);
    check->changed = check_start_time(pid);
    check_ok(check, "the system daemon answers (process %d)", pid);
    if (strcmp(release, PIN_VERSION) != 0)
        check_warn(check, "systemctl restart pind; running jobs keep their cores",
                   "it is release %s, and this pinctl is " PIN_VERSION, release);
    check_enforcement(check, pin_get_text(daemon, "enforcement", NULL));
    check_starts_at_boot(check, pid);
}

/* Returns whether it can be asked for its reservations. */
static bool check_daemon(struct check *check)
{
    struct pin_error err = {0};
    json_object *status = reservation_status(&err), *daemon = pin_get(status, "daemon");
    bool is_system = pin_get_bool(daemon, "system", NULL);
    check->subject = "pind";
    if (is_system)
        check_system_daemon(check, daemon);
    else if (status)
        check_fault(check, "unset PIND_DIR, or replace that daemon with 'pind --system'",
                    "the daemon that answers is a user's own, which reserves no cores");
    else
        check_fault(check, "systemctl enable pind && systemctl restart pind", "%s", err.text);
    json_object_put(status);
    return is_system;
}

static bool is_chosen(const struct hook_system *system, const char *name)
{
    return name ? strcmp(name, system->name) == 0 : system->checker->is_installed();
}

static size_t check_system(const struct hook_checker *checker, const struct check *of_daemon,
                           bool has_daemon)
{
    struct check check = {.subject = checker->title, .changed = of_daemon->changed};
    checker->check(&check);
    if (has_daemon)
        check_jobs(&check, checker);
    json_object_put(check.jobs);
    return check.nfaults;
}

static int parse(const struct hook_system *const systems[], size_t nsystems, char **args)
{
    for (size_t i = 0; *args && i < nsystems; i++) {
        if (is_chosen(systems[i], *args))
            return ctl_parse(args + 1, NULL, 0, NULL);
    }
    return *args ? ctl_usage("hook check takes torque, openpbs or slurm, not '%s'", *args) : 0;
}

/* The batch system that runs here and has no hooks, or NULL. */
static const char *find_system_without_hooks(void)
{
    static const struct {
        const char *daemon, *title;
    } systems[] = {{"sge_execd", "Grid Engine"}, {"sbatchd", "LSF"}, {"flux-broker-*", "Flux"}};
    for (size_t i = 0; i < PIN_COUNT(systems); i++) {
        if (check_daemon_start_time(systems[i].daemon))
            return systems[i].title;
    }
    return NULL;
}

int check_hooks(const struct hook_system *const systems[], size_t nsystems, char **args)
{
    if (parse(systems, nsystems, args) != 0)
        return EXIT_UNCHECKED;
    if (geteuid() != 0) {
        ctl_say("only root can read the hooks and the jobs; run this with sudo");
        return EXIT_UNCHECKED;
    }
    struct check check = {0};
    bool has_daemon = check_daemon(&check), has_system = false;
    for (size_t i = 0; i < nsystems; i++) {
        if (is_chosen(systems[i], *args)) {
            has_system = true;
            check.nfaults += check_system(systems[i]->checker, &check, has_daemon);
        }
    }
    check.subject = "hooks";
    const char *without_hooks = has_system ? NULL : find_system_without_hooks();
    if (without_hooks)
        check_ok(&check, "%s needs none", without_hooks);
    else if (!has_system)
        check_fault(&check,
                    "run this on a compute host; if the batch system is in an unusual place, set "
                    "PBS_HOME (Torque), PBS_CONF_FILE (OpenPBS) or SLURM_CONF",
                    "this host has neither Torque, OpenPBS nor Slurm");
    if (check.nfaults)
        printf("%zu fault%s; see pin-batch(7).\n", check.nfaults, PIN_PLURAL(check.nfaults));
    else
        puts("The hooks and the daemon are in order on this host.");
    return check.nfaults ? EXIT_FAULTS : 0;
}
