#include "pinctl/hooks/system.h"

#include <dirent.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pinctl/capture.h"

char *hook_run_command(const struct hook_job *job, const char *const argv[], struct pin_error *err)
{
    int status;
    char *text = ctl_capture(argv, job->deadline, &status, err);
    if (!text || status == 0)
        return text;
    pin_fail(err, PIN_UNREACHABLE, "'%s %s ...' failed", argv[0], argv[1]);
    free(text);
    return NULL;
}

const char *hook_find_setting(const char *listing, const char *key)
{
    for (const char *at = listing; *at; at = strchrnul(at, '\n')) {
        at += strspn(at, " \t\n");
        if (strncmp(at, key, strlen(key)) != 0)
            continue;
        at += strlen(key);
        at += strspn(at, " ");
        if (*at == '=')
            return at + 1 + strspn(at + 1, " ");
    }
    return NULL;
}

bool hook_same_host(const char *one, const char *other)
{
    /* In an IP address, a dot does not start a domain. */
    bool address = strspn(one, "0123456789.") == strcspn(one, "/ \t\r\n");
    const char *ends = address ? "/ \t\r\n" : "./ \t\r\n";
    size_t length = strcspn(one, ends);
    return length && length == strcspn(other, ends) && strncasecmp(one, other, length) == 0;
}

bool pbs_adopt_cpuset(struct hook_job *job, const char *format, ...)
{
    static const struct {
        const char *mount, *file;
    } places[] = {{"/sys/fs/cgroup/cpuset", "cpuset.cpus"},
                  {"/sys/fs/cgroup", "cpuset.cpus"},
                  {"/dev/cpuset", "cpuset.cpus"},
                  {"/dev/cpuset", "cpus"}};
    char cpuset[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(cpuset, sizeof cpuset, format, args);
    va_end(args);
    struct reservation *wanted = &job->wanted;
    for (size_t i = 0; i < PIN_COUNT(places) && !wanted->cpus; i++) {
        char list[8192];
        pin_read_textf(list, sizeof list, "%s/%s/%s", places[i].mount, cpuset, places[i].file);
        *strchrnul(list, '\n') = '\0';
        wanted->cpus = *list ? pin_set_parse(list, NULL) : NULL;
    }
    wanted->adopted = wanted->cpus;
    return wanted->adopted;
}

/* A record is ID.JB, or ID.BK while it is rewritten; the script, ID.SC, may come earlier. But
 * Torque spells 10[3].n1 as 10-3.n1, and may cut the server's name short or add a port to it. An id
 * too many does no harm, so the number is listed both with the record's server and `server`. */
static void add_record(json_object **ids, const char *name, const char *server)
{
    const char *end = strrchr(name, '.'), *rest = strchr(name, '.');
    if (!end || (strcmp(end, ".JB") != 0 && strcmp(end, ".BK") != 0 && strcmp(end, ".SC") != 0))
        return;
    char number[NAME_MAX + 2], id[2 * NAME_MAX];
    int length = (int)(rest - name), dash = (int)strcspn(name, "-");
    if (dash < length)
        snprintf(number, sizeof number, "%.*s[%.*s]", dash, name, length - dash - 1,
                 name + dash + 1);
    else
        snprintf(number, sizeof number, "%.*s", length, name);
    snprintf(id, sizeof id, "%s%.*s", number, (int)(end - rest), rest);
    pin_json_append(ids, pin_json_text(pin_make_printable(id)));
    snprintf(id, sizeof id, "%s%s", number, server);
    pin_json_append(ids, pin_json_text(pin_make_printable(id)));
}

json_object *pbs_list_jobs(const struct hook_job *job, const char *home, struct pin_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/mom_priv/jobs", home);
    DIR *folder = opendir(path);
    if (!folder) {
        pin_fail_errno(err, "set PBS_HOME in the hook, since it cannot read %s", path);
        return NULL;
    }
    json_object *ids = json_object_new_array();
    for (const struct dirent *entry; (entry = readdir(folder));)
        add_record(&ids, entry->d_name, strchrnul(job->wanted.job, '.'));
    closedir(folder);
    if (!ids)
        pin_fail_memory(err);
    return ids;
}
