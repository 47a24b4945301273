/* hook check for OpenPBS. The server copies each hook to every host, as NAME.PY, with the
 * attributes that differ from the defaults in NAME.HK. That copy is the one that runs. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pinctl/hooks/check.h"

enum { DEFAULT_ORDER = 1, DEFAULT_ALARM = 30, LEAST_ALARM = 20 }; /* pin.py takes up to 17 s */

static const char *const events[] = {"execjob_begin", "execjob_launch", "execjob_attach",
                                     "execjob_end", "execjob_abort"};

static const char *conf_file(void)
{
    return pin_getenv("PBS_CONF_FILE", "/etc/pbs.conf");
}

static bool is_installed(void)
{
    return access(conf_file(), F_OK) == 0;
}

/* The value in a file of KEY=VALUE lines, without quotes; or "". */
static struct check_text setting_in(const char *path, const char *key)
{
    char *text = check_read(path);
    const char *value = hook_find_setting(text ?: "", key) ?: "";
    value += *value == '"';
    struct check_text found = check_format("%.*s", (int)strcspn(value, "\"\r\n"), value);
    free(text);
    return found;
}

static long number_in(const char *path, const char *key, long otherwise)
{
    struct check_text value = setting_in(path, key);
    return *value.text ? strtol(value.text, NULL, 10) : otherwise;
}

static struct check_text find_home(void)
{
    struct check_text home = setting_in(conf_file(), "PBS_MOM_HOME");
    if (!*home.text)
        home = setting_in(conf_file(), "PBS_HOME");
    return *home.text ? home : check_format("/var/spool/pbs");
}

static struct check_text hook_file(const char *name, const char *suffix)
{
    return check_format("%s/mom_priv/hooks/%s.%s", find_home().text, name, suffix);
}

static bool is_enabled(const char *attributes)
{
    return access(attributes, F_OK) == 0 &&
           strcasecmp(setting_in(attributes, "enabled").text, "false") != 0;
}

/* The name under which the site imported Pin's hook, or "". An enabled one is preferred. */
static struct check_text find_hook(void)
{
    struct check_text name = {""};
    glob_t scripts = {0};
    glob(hook_file("*", "PY").text, 0, NULL, &scripts);
    for (size_t i = 0; i < scripts.gl_pathc && !is_enabled(hook_file(name.text, "HK").text); i++) {
        const char *file = basename(scripts.gl_pathv[i]);
        if (*setting_in(scripts.gl_pathv[i], "PINCTL").text)
            name = check_format("%.*s", (int)(strlen(file) - strlen(".PY")), file);
    }
    globfree(&scripts);
    return name;
}

static struct check_text qmgr_set(const char *name, const char *change)
{
    return check_format("on the server, qmgr -c 'set hook %s %s'", name, change);
}

static void check_events(struct check *check, const char *name, const char *attributes)
{
    struct check_text set = setting_in(attributes, "event");
    for (size_t i = 0; i < PIN_COUNT(events); i++) {
        if (!strstr(set.text, events[i]))
            check_fault(check, qmgr_set(name, check_format("event += %s", events[i]).text).text,
                        "hook %s does not run at %s", name, events[i]);
    }
}

static void check_attributes(struct check *check, const char *name)
{
    struct check_text own = hook_file(name, "HK"), cgroups = hook_file("pbs_cgroups", "HK");
    long cgroups_order = number_in(cgroups.text, "order", DEFAULT_ORDER);
    check_note_file(check, own.text);
    if (!is_enabled(own.text))
        check_fault(check, qmgr_set(name, "enabled = true").text, "hook %s is disabled", name);
    check_events(check, name, own.text);
    if (strcmp(setting_in(own.text, "user").text, "pbsuser") == 0)
        check_fault(check, qmgr_set(name, "user = pbsadmin").text,
                    "hook %s runs as the job's user, who cannot reserve cores", name);
    if (is_enabled(cgroups.text) && number_in(own.text, "order", DEFAULT_ORDER) <= cgroups_order)
        check_fault(check, qmgr_set(name, check_format("order = %ld", cgroups_order + 1).text).text,
                    "hook %s does not run after pbs_cgroups, and so misses its choice of CPUs",
                    name);
    if (number_in(own.text, "alarm", DEFAULT_ALARM) < LEAST_ALARM)
        check_warn(check, qmgr_set(name, "alarm = 30").text,
                   "the alarm of hook %s is so short that a hung daemon would fail jobs", name);
}

static void check_openpbs(struct check *check)
{
    static const struct hook_script shipped = {.system = "openpbs", .name = "pin.py"};
    struct check_text name = find_hook(), script = hook_file(name.text, "PY");
    if (!check_daemon_start_time("pbs_mom"))
        check_warn(check, "start it", "pbs_mom does not run");
    if (!*name.text) {
        check_fault(check,
                    check_format("on the server, create the hook and import %s; pbs_mom gets it "
                                 "once it is connected",
                                 check_shipped(&shipped).text)
                        .text,
                    "none of %s is Pin's hook", hook_file("*", "PY").text);
        return;
    }
    size_t nfaults = check->nfaults;
    struct check_text pinctl = setting_in(script.text, "PINCTL");
    check_note_file(check, script.text);
    check_attributes(check, name.text);
    if (check_pinctl_runs(check, pinctl.text, false) && check->nfaults == nfaults)
        check_ok(check, "hook %s runs at each of its events, and calls %s", name.text, pinctl.text);
}

static int has_job(struct check *check, const char *id)
{
    (void)check;
    return check_pbs_has_job(find_home().text, id);
}

const struct hook_checker openpbs_checker = {"OpenPBS", is_installed, check_openpbs, has_job};
