#include "daemon/favour/anchor.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/favour/job_cgroup.h"
#include "libpin/sys/proc.h"

/* systemd's defaults are 15 % and 33 % of the kernel's limit on tasks. Less is a site's choice. */
enum { LEAST_DEFAULT_TASKS_PERCENT = 10 };

/* A batch system finds and kills a job's processes by its cgroup, even one without limits. */
static const char *const batch_paths[] = {
    "*/@(slurm|torque|pbspro|pbs_jobs|htcondor|condor|flux-|oar.)*",
    "*/@(pbs|lsf|sge|uge|UGE|ocs|oar)?([./]*)",
    "*/job[-_][0-9a-f]*",
};

const char *anchor_path(const struct pin_cgroup *cgroup)
{
    return cgroup->folder[cgroup->top] ? cgroup->folder + cgroup->top : "/";
}

bool anchor_find_home(struct pin_cgroup *home, pid_t pid, const char *controller)
{
    struct statfs info;
    struct pin_proc process;
    return pin_cgroup_find(home, "", pid, controller) &&
           (pid == 0 || (pin_proc_read(pid, &process) == 0 && !process.is_exiting)) &&
           !strstr(home->folder, "/..") && statfs(home->folder, &info) == 0 &&
           info.f_type == (home->unified ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC);
}

static int64_t number_in(const struct pin_cgroup *cgroup, const char *file, int64_t otherwise)
{
    struct pin_cgroup_text content = pin_cgroup_read(cgroup, file);
    return isdigit((unsigned char)*content.text) ? strtoll(content.text, NULL, 10) : otherwise;
}

static int64_t kernel_number(const char *name)
{
    char text[32];
    pin_read_textf(text, sizeof text, "/proc/sys/kernel/%s", name);
    return strtoll(text, NULL, 10);
}

static bool limits_tasks(const struct pin_cgroup *cgroup)
{
    int64_t limit = number_in(cgroup, "pids.max", -1);
    return limit >= 0 && limit < MIN(kernel_number("pid_max"), kernel_number("threads-max")) *
                                     LEAST_DEFAULT_TASKS_PERCENT / 100;
}

/* As "4096", "sev 5" or "8:16 rbps=2097152 wbps=max". No limit is "max", or nearly 2^63. */
static bool has_maximum(const char *text)
{
    for (const char *word = text; *word; word += strspn(word, " =\n")) {
        char *end;
        long long value = strtoll(word, &end, 10);
        if (end > word && *end != ':' && value < INT64_MAX / 2)
            return true;
        word += strcspn(word, " =\n");
    }
    return false;
}

/* By their names' endings, so that the controllers of later kernels count too. */
static bool is_limit(const struct pin_cgroup *cgroup, const char *file)
{
    static const char *const quotas[] = {"cpu.max", "cpu.cfs_quota_us"};
    static const char *const maxima[] = {"*.max", "*.high", "*.*limit_in_bytes"};
    static const char *const lists[] = {"cpuset.cpus", "cpuset.mems", "devices.list"};
    static const char *const switches[] = {"cpu.idle", "cgroup.freeze"};
    static const char *const weights[] = {"cpu.weight", "cpu.shares"};
    if (strcmp(file, "pids.max") == 0)
        return limits_tasks(cgroup);
    if (pin_matches_any(quotas, PIN_COUNT(quotas), file))
        return pin_cgroup_quota(cgroup) > 0;
    if (pin_matches_any(maxima, PIN_COUNT(maxima), file))
        return has_maximum(pin_cgroup_read(cgroup, file).text);
    if (pin_matches_any(lists, PIN_COUNT(lists), file))
        return isalnum((unsigned char)*pin_cgroup_read(cgroup, file).text);
    if (pin_matches_any(switches, PIN_COUNT(switches), file))
        return number_in(cgroup, file, 0) > 0;
    return pin_matches_any(weights, PIN_COUNT(weights), file) &&
           number_in(cgroup, file, INT64_MAX) < job_cgroup_usual_weight(cgroup->unified);
}

/* Version 2 limits devices and addresses by programs. If the daemon may not ask, there may be. */
static const char *limit_by_program(int dir)
{
    static const unsigned kinds[] = {
        BPF_CGROUP_DEVICE,        BPF_CGROUP_INET_INGRESS,  BPF_CGROUP_INET_EGRESS,
        BPF_CGROUP_INET4_BIND,    BPF_CGROUP_INET6_BIND,    BPF_CGROUP_INET_SOCK_CREATE,
        BPF_CGROUP_INET4_CONNECT, BPF_CGROUP_INET6_CONNECT,
    };
    for (size_t i = 0; i < PIN_COUNT(kinds); i++) {
        union bpf_attr query;
        memset(&query, 0, sizeof query);
        query.query.target_fd = (unsigned)dir;
        query.query.attach_type = kinds[i];
        if (syscall(SYS_bpf, BPF_PROG_QUERY, &query, sizeof query) < 0 && errno != ENOSYS &&
            errno != EINVAL)
            return "BPF programs, which pind may not list";
        if (query.query.prog_cnt > 0)
            return "a BPF program";
    }
    return NULL;
}

/* Sets anchor->limit. Only root attaches programs, and not in what it has delegated to a user. */
static bool has_limit(struct anchor *anchor)
{
    const struct pin_cgroup *cgroup = &anchor->cgroup;
    DIR *files = opendir(cgroup->folder);
    const char *limit = files ? NULL : "files that pind cannot read";
    for (struct dirent *file; !limit && (file = readdir(files));) {
        if (file->d_type == DT_REG && is_limit(cgroup, file->d_name))
            limit = file->d_name;
    }
    if (!limit && cgroup->unified && geteuid() == 0)
        limit = limit_by_program(dirfd(files));
    snprintf(anchor->limit, sizeof anchor->limit, "%.63s", limit ?: "");
    if (files)
        closedir(files);
    return limit != NULL;
}

static bool is_own(const struct pin_cgroup *cgroup)
{
    struct stat info;
    return stat(cgroup->folder, &info) == 0 && info.st_uid == geteuid();
}

static bool climb(struct anchor *anchor)
{
    struct pin_cgroup parent = anchor->cgroup;
    if (!pin_cgroup_climb(&parent) || (geteuid() != 0 && !is_own(&parent)) || has_limit(anchor))
        return false;
    int64_t most = number_in(&anchor->cgroup, "pids.max", -1);
    if (most >= 0)
        anchor->spare_tasks =
            MIN(anchor->spare_tasks, most - number_in(&anchor->cgroup, "pids.current", 0));
    anchor->cgroup = parent;
    return true;
}

static bool is_root(const struct pin_cgroup *cgroup)
{
    return !*pin_cgroup_read(cgroup, "cgroup.type").text;
}

static bool holds_processes(const struct pin_cgroup *cgroup)
{
    return cgroup->unified && !is_root(cgroup) && *pin_cgroup_read(cgroup, "cgroup.procs").text;
}

int anchor_find(struct anchor *anchor, const struct pin_cgroup *home, size_t most_steps,
                struct pin_error *err)
{
    *anchor = (struct anchor){.cgroup = *home, .spare_tasks = INT64_MAX};
    if (pin_matches_any(batch_paths, PIN_COUNT(batch_paths), anchor_path(home)))
        return pin_fail(err, PIN_INVALID, "it stays in its batch job's cgroup");
    while (most_steps > 0 && climb(anchor))
        most_steps--;

    /* In version 2, a cgroup with processes cannot hand a controller on. */
    const struct pin_cgroup *cgroup = &anchor->cgroup;
    if (is_own(cgroup) && !holds_processes(cgroup) && access(cgroup->folder, W_OK) == 0)
        return 0;
    if (*anchor->limit)
        return pin_fail(err, PIN_INVALID, "it stays in %s, which is limited by %s",
                        anchor_path(cgroup), anchor->limit);
    return pin_fail(err, PIN_INVALID, "pind may not make cgroups in %s", cgroup->folder);
}

static bool lists(const struct pin_cgroup *cgroup, const char *file, const char *controller)
{
    struct pin_cgroup_text names = pin_cgroup_read(cgroup, file);
    char *rest = names.text;
    for (const char *name; (name = strsep(&rest, " \n"));) {
        if (strcmp(name, controller) == 0)
            return true;
    }
    return false;
}

bool anchor_offers(const struct anchor *anchor, const char *controller)
{
    return !anchor->cgroup.unified || lists(&anchor->cgroup, "cgroup.controllers", controller);
}

/* A limited cgroup is somebody else's, and is not changed. */
int anchor_enable(const struct anchor *anchor, const char *controller, struct pin_error *err)
{
    const struct pin_cgroup *cgroup = &anchor->cgroup;
    char change[32];
    snprintf(change, sizeof change, "+%s", controller);
    if (!cgroup->unified || lists(cgroup, "cgroup.subtree_control", controller) ||
        (!*anchor->limit &&
         job_cgroup_write(cgroup->folder, "cgroup.subtree_control", change) == 0))
        return 0;
    return pin_fail(err, PIN_INVALID, "the cgroup %s does not hand out the %s controller",
                    anchor_path(cgroup), controller);
}
