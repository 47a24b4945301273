/* hook check for Torque: the scripts in mom_priv, the job starter, and what sisters need. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pinctl/hooks/check.h"

static struct check_text in_mom_priv(const char *name)
{
    return check_format("%s/mom_priv/%s", torque_home(), name);
}

static bool is_installed(void)
{
    return access(in_mom_priv("").text, F_OK) == 0 && !openpbs_checker.is_installed();
}

/* pbs_mom requeues a job whose script anyone but root could change. */
static bool has_safe_mode(struct check *check, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || (info.st_uid == 0 && (info.st_mode & 0522) == 0500))
        return true;
    check_fault(check, check_format("chown root %s && chmod 755 %s", path, path).text,
                "pbs_mom refuses %s, which must be executable, root's, and writable by nobody else",
                path);
    return false;
}

static void report_no_call(struct check *check, const struct hook_script *wanted, const char *path)
{
    struct check_text shipped = check_shipped(wanted);
    if (access(path, F_OK) < 0)
        check_fault(check, check_format("cp %s %s", shipped.text, path).text, "there is no %s",
                    path);
    else
        check_fault(check, check_format("add what %s does to it", shipped.text).text,
                    "%s does not call Pin's hook", path);
}

static bool check_script(struct check *check, const struct hook_script *wanted,
                         struct hook_call *call)
{
    struct check_text path = in_mom_priv(wanted->name);
    if (check_find_call(check, path.text, wanted, call))
        return has_safe_mode(check, path.text) && check_call_works(check, wanted, call);
    report_no_call(check, wanted, path.text);
    return false;
}

/* The value of the last line such as "$job_starter PATH", or "". */
static struct check_text find_starter(const char *config)
{
    struct check_text starter = {""};
    char *text = check_read(config), *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));)
        (void)sscanf(line, " $job_starter %4095s", starter.text);
    free(text);
    return starter;
}

static void check_mom(struct check *check, const char *config)
{
    struct stat info;
    time_t started = check_daemon_start_time("pbs_mom");
    check->changed = MAX(check->changed, started);
    check_note_file(check, config);
    if (!started)
        check_warn(check, "start it", "pbs_mom does not run");
    else if (stat(config, &info) == 0 && info.st_mtime > started)
        check_warn(check, "restart pbs_mom, unless it has been told to read the file again",
                   "%s has changed since pbs_mom started", config);
}

static void check_starter(struct check *check, const char *path_variable)
{
    const struct hook_script wanted = {"torque",      "job_starter",     "enter",
                                       path_variable, .needs_pid = true, .runs_as_user = true};
    struct check_text config = in_mom_priv("config"), starter = find_starter(config.text);
    struct hook_call call;
    if (!*starter.text)
        check_fault(check,
                    check_format("add the line '$job_starter %s', and restart pbs_mom",
                                 check_shipped(&wanted).text)
                        .text,
                    "%s names no job starter, so tasks are not confined", config.text);
    else if (check_find_call(check, starter.text, &wanted, &call))
        check_call_works(check, &wanted, &call);
    else
        report_no_call(check, &wanted, starter.text);
    check_mom(check, config.text);
}

static bool lets_root_see_jobs(const char *server)
{
    char host[256];
    pin_host_name(host, sizeof host);
    for (const char *at = server; (at = strstr(at, "root@"));) {
        at += strlen("root@");
        if (*at == '*' ||
            hook_same_host(check_format("%.*s", (int)strcspn(at, ","), at).text, host))
            return true;
    }
    return strncasecmp(hook_find_setting(server, "query_other_jobs") ?: "", "True", 4) == 0;
}

/* There, the prologue asks the server how many slots a job has. */
static void check_as_sister(struct check *check, const struct hook_call *call)
{
    char qstat[PATH_MAX];
    struct pin_error err = {0};
    if (!check_hook_finds(check, call, "qstat", qstat))
        return;
    char *server = check_run((const char *[]){qstat, "-B", "-f", "-1", NULL}, &err);
    if (!server)
        check_fault(check, "start trqauthd on this host, and check that pbs_server runs", "%s",
                    err.text);
    else if (!lets_root_see_jobs(server))
        check_fault(check, "qmgr -c 'set server query_other_jobs = true'",
                    "root of this host may not see users' jobs, and so their slots here");
    else
        check_ok(check, "the server answers, and lets this host see users' jobs");
    free(server);
}

/* Scripts get the variables of this file. */
static struct check_text find_path_variable(void)
{
    char *text = check_read(check_format("%s/pbs_environment", torque_home()).text);
    const char *value = hook_find_setting(text ?: "", "PATH") ?: HOOK_DEFAULT_PATH;
    struct check_text path = check_format("%.*s", (int)strcspn(value, "\r\n"), value);
    free(text);
    return path;
}

static void check_torque(struct check *check)
{
    struct check_text path = find_path_variable();
    const struct hook_script prologue = {"torque", "prologue", "begin", path.text,
                                         .needs_pid = true},
                             sisters = {"torque", "prologue.parallel", "begin", .path = path.text},
                             epilogues[] = {
                                 {"torque", "epilogue", "end", .path = path.text},
                                 {"torque", "epilogue.parallel", "end", .path = path.text}};
    struct hook_call call;
    check_script(check, &prologue, &call);
    if (check_script(check, &sisters, &call))
        check_as_sister(check, &call);
    for (size_t i = 0; i < PIN_COUNT(epilogues); i++)
        check_script(check, &epilogues[i], &call);
    check_starter(check, path.text);
}

static int has_job(struct check *check, const char *id)
{
    (void)check;
    return check_pbs_has_job(torque_home(), id);
}

const struct hook_checker torque_checker = {"Torque", is_installed, check_torque, has_job};
