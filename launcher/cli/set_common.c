/* Setters for counts, hosts, limits and directories. */
#include <string.h>

#include "launcher/cli/dialect.h"

int set_ranks_per_host(struct parser *p, const char *value)
{
    struct dist_rule *distribution = &p->segment->distribution;
    p->affinity.quota_is_default = !p->typed;
    if (is_one_of(value, "all allcores")) {
        distribution->quota = 1;
        distribution->per = is_one_of(value, "all") ? PIN_LEVEL_THREAD : PIN_LEVEL_CORE;
        p->affinity.counts_threads |= distribution->per == PIN_LEVEL_THREAD;
        return 0;
    }
    distribution->per = PIN_LEVEL_MACHINE;
    return read_count(value, PIN_MAX_HOST_RANKS, &distribution->quota, p->err);
}

int set_width(struct parser *p, const char *value)
{
    p->affinity.width_origin = FROM_OPTION;
    return read_count(value, PIN_MAX_CPUS, &p->affinity.width, p->err);
}

int set_gpus(struct parser *p, const char *value)
{
    p->segment->group.gpus = 0;
    if (is_one_of(value, "0 auto"))
        return 0;
    return read_count(value, PIN_MAX_DEVICES, &p->segment->group.gpus, p->err);
}

int set_excluded(struct parser *p, const char *value)
{
    return read_set(value, &p->job->excluded, p->err);
}

/* The value says whether more ranks than cores are allowed. */
int set_crowding(struct parser *p, const char *value)
{
    bool allowed;
    if (read_switch(value, &allowed, p->err) < 0)
        return -1;
    p->job->crowding = allowed ? PIN_CROWDING_ALLOW : PIN_CROWDING_REFUSE;
    return 0;
}

int set_timeout(struct parser *p, const char *value)
{
    int64_t timeout = 0;
    if (strcmp(value, "-1") != 0 && read_duration(value, &timeout, p->err) < 0)
        return -1;
    p->job->timeout = timeout ?: NO_LIMIT;
    return 0;
}

int set_pinning(struct parser *p, const char *value)
{
    bool on;
    if (read_switch(value, &on, p->err) < 0)
        return -1;
    if (p->typed) {
        p->affinity.off_by_variable = false;
        p->affinity.off_by_option = !on;
    } else {
        p->affinity.off_by_variable |= !on;
    }
    return 0;
}

int set_report(struct parser *p, const char *value)
{
    p->job->report_bindings |= !is_off(value);
    return 0;
}

int set_interface(struct parser *p, const char *value)
{
    if (!*value)
        return refuse(p->err, "name a network interface, such as eth0");
    replace_text(&p->job->interface, value);
    return 0;
}

static void replace_default_hosts(struct parser *p, const char *file, const char *list)
{
    replace_text(&p->default_hosts.file, file);
    replace_text(&p->default_hosts.list, list);
    p->default_hosts.batch_first = p->from_file;
    p->default_hosts.may_be_empty = false;
}

int set_default_hostfile(struct parser *p, const char *value)
{
    replace_default_hosts(p, value, NULL);
    return 0;
}

int set_optional_hostfile(struct parser *p, const char *value)
{
    replace_default_hosts(p, is_one_of(value, "none") ? NULL : value, NULL);
    p->default_hosts.may_be_empty = true;
    return 0;
}

int set_default_hosts(struct parser *p, const char *value)
{
    replace_default_hosts(p, NULL, value);
    return 0;
}

int set_nolocal(struct parser *p, const char *value)
{
    return read_switch(value, &p->skip_this_host, p->err);
}

int set_directory(struct parser *p, const char *value)
{
    if (!*value)
        return refuse(p->err, "name a directory");
    replace_text(&p->segment->directory, value);
    return 0;
}

int set_path(struct parser *p, const char *value)
{
    replace_text(&p->segment->path, value);
    return 0;
}
