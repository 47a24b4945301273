/* hook check for Slurm: the settings that slurmctld has, and this host's copy of each script. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pinctl/hooks/check.h"

enum { OLDEST_RELEASE = 22 }; /* before it, a Prolog is not told the job's CPUs */

static const struct hook_script scripts[] = {
    {"slurm", "Prolog", "begin", .path = HOOK_DEFAULT_PATH},
    {"slurm", "TaskProlog", "enter", HOOK_DEFAULT_PATH, .needs_pid = true, .runs_as_user = true},
    {"slurm", "Epilog", "end", .path = HOOK_DEFAULT_PATH}};

static bool is_installed(void)
{
    static const char *const usual[] = {"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf",
                                        "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"};
    bool found = *pin_getenv("SLURM_CONF", "");
    for (size_t i = 0; i < PIN_COUNT(usual); i++)
        found |= access(usual[i], F_OK) == 0;
    return found || check_daemon_start_time("slurmd");
}

static struct check_text setting(const char *config, const char *key)
{
    const char *value = hook_find_setting(config, key) ?: "";
    bool is_set = strncmp(value, "(null)", strlen("(null)")) != 0;
    return check_format("%.*s", is_set ? (int)strcspn(value, "\n") : 0, value);
}

/* From 24.11 there may be several, which are shown as Prolog[0] and so on. */
static struct check_text script_at(const char *config, const char *key, size_t index)
{
    struct check_text only = setting(config, key);
    return index == 0 && *only.text ? only
                                    : setting(config, check_format("%s[%zu]", key, index).text);
}

static void report_no_call(struct check *check, const struct hook_script *wanted, const char *path)
{
    struct check_text shipped = check_shipped(wanted);
    if (!*path)
        check_fault(check,
                    check_format("add %s=%s to slurm.conf, and restart Slurm's daemons",
                                 wanted->name, shipped.text)
                        .text,
                    "no %s is set", wanted->name);
    else if (strpbrk(path, "*?[") || check_is_executable(check, path, wanted->runs_as_user))
        check_fault(check, check_format("let it run %s", shipped.text).text,
                    "the %s, %s, does not call Pin's hook", wanted->name, path);
}

static bool check_script(struct check *check, const char *config, const struct hook_script *wanted,
                         struct hook_call *call)
{
    struct check_text path;
    for (size_t i = 0; *(path = script_at(config, wanted->name, i)).text; i++) {
        if (check_find_call(check, path.text, wanted, call))
            return check_call_works(check, wanted, call);
    }
    report_no_call(check, wanted, script_at(config, wanted->name, 0).text);
    return false;
}

static void check_settings(struct check *check, const char *config)
{
    struct check_text release = setting(config, "SLURM_VERSION");
    if (*release.text && strtol(release.text, NULL, 10) < OLDEST_RELEASE)
        check_fault(check, "upgrade to 22.05 or later", "release %s is too old for the hooks",
                    release.text);
    if (!strstr(setting(config, "PrologFlags").text, "Alloc"))
        check_fault(check, "add PrologFlags=Alloc to slurm.conf, and restart Slurm's daemons",
                    "a job gets its cores here only at its first step, when they may be taken");
}

static void check_slurmd(struct check *check, const char *config)
{
    time_t started = check_daemon_start_time("slurmd");
    check->changed = MAX(check->changed, started);
    check_note_file(check, setting(config, "SLURM_CONF").text);
    if (!started)
        check_warn(check, "start it", "slurmd does not run");
}

static void check_slurm(struct check *check)
{
    struct pin_error err = {0};
    char *config = check_run((const char *[]){"scontrol", "show", "config", NULL}, &err);
    if (!config) {
        check_fault(check, "put scontrol in PATH, and check that slurmctld and munged run", "%s",
                    err.text);
        return;
    }
    for (const struct hook_script *each = scripts; each < scripts + PIN_COUNT(scripts); each++) {
        struct hook_call call;
        char path[PATH_MAX];
        if (check_script(check, config, each, &call) && strcmp(each->event, "begin") == 0 &&
            check_hook_finds(check, &call, "scontrol", path))
            check_hook_finds(check, &call, "squeue", path);
    }
    check_settings(check, config);
    check_slurmd(check, config);
    check->has_server = true;
    free(config);
}

/* squeue takes localhost for this host's name in Slurm. */
static int has_job(struct check *check, const char *id)
{
    if (check->has_server && !check->jobs) {
        struct hook_job job = {.deadline = pin_now() + HOOK_COMMAND_SECONDS * 1000};
        check->jobs = slurm_list_jobs(&job, "localhost", NULL);
        check->has_server = check->jobs;
    }
    return check->jobs ? pin_json_lists(check->jobs, id) : -1;
}

const struct hook_checker slurm_checker = {"Slurm", is_installed, check_slurm, has_job};
