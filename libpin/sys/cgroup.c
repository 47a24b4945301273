#include "libpin/sys/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool lists(char *controllers, const char *controller)
{
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, controller) == 0)
            return true;
    }
    return false;
}

/* `controller` is NULL for version 2. */
static void locate(struct pin_cgroup *cgroup, const char *root, const char *controller,
                   const char *path)
{
    cgroup->unified = !controller;
    snprintf(cgroup->folder, sizeof cgroup->folder, "%s/sys/fs/cgroup%s%s", root,
             controller ? "/" : "", controller ? controller : "");
    cgroup->top = strlen(cgroup->folder);
    if (strcmp(path, "/") != 0)
        snprintf(cgroup->folder + cgroup->top, sizeof cgroup->folder - cgroup->top, "%s", path);
}

bool pin_cgroup_find(struct pin_cgroup *cgroup, const char *root, pid_t pid, const char *controller)
{
    char text[4 * PATH_MAX];
    if (pid)
        pin_read_textf(text, sizeof text, "%s/proc/%d/cgroup", root, pid);
    else
        pin_read_textf(text, sizeof text, "%s/proc/self/cgroup", root);

    const char *unified = NULL;
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) { /* number:controllers:path */
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !*controllers) {
            unified = line;
        } else if (line && lists(controllers, controller)) {
            locate(cgroup, root, controller, line);
            return true;
        }
    }
    if (unified)
        locate(cgroup, root, NULL, unified);
    return unified != NULL;
}

bool pin_cgroup_climb(struct pin_cgroup *cgroup)
{
    char *slash = strrchr(cgroup->folder + cgroup->top, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

struct pin_cgroup_text pin_cgroup_read(const struct pin_cgroup *cgroup, const char *name)
{
    struct pin_cgroup_text file;
    pin_read_textf(file.text, sizeof file.text, "%s/%s", cgroup->folder, name);
    return file;
}

/* No limit is written "max" in version 2 and "-1" in version 1. */
double pin_cgroup_quota(const struct pin_cgroup *cgroup)
{
    struct pin_cgroup_text limit =
        pin_cgroup_read(cgroup, cgroup->unified ? "cpu.max" : "cpu.cfs_quota_us");
    char *rest;
    long quota = strtol(limit.text, &rest, 10);
    if (quota <= 0)
        return 0;
    long period = strtol(cgroup->unified ? rest : pin_cgroup_read(cgroup, "cpu.cfs_period_us").text,
                         NULL, 10);
    return period > 0 ? (double)quota / (double)period : 0;
}

double pin_cpu_quota(const char *root)
{
    struct pin_cgroup cgroup;
    double least = 0;
    for (bool more = pin_cgroup_find(&cgroup, root, 0, "cpu"); more;
         more = pin_cgroup_climb(&cgroup)) {
        double quota = pin_cgroup_quota(&cgroup);
        if (quota > 0 && (least == 0 || quota < least))
            least = quota;
    }
    return least;
}

size_t pin_cpus_within_quota(void)
{
    double quota = pin_cpu_quota("");
    return quota > 0 ? MAX((size_t)quota, 1) : 0;
}
