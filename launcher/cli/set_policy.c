/* Setters for --map-by, --rank-by and --bind-to, which Open MPI and Hydra share. */
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"

#define OBJECTS "hwthread core l1cache l2cache l3cache numa socket package"

static const char *const policies[] = {"hwthread", "core",   "l1cache",  "l2cache", "l3cache",
                                       "numa",     "socket", "package",  "slot",    "node",
                                       "seq",      "none",   "rankfile", NULL};
static const char *const modifiers[] = {
    "oversubscribe", "nooversubscribe",  "hwtcpus",      "corecpus", "nolocal", "report", "ordered",
    "span",          "overload-allowed", "if-supported", NULL};

/* Under another launcher's name, a word may be cut short if only one choice starts so. */
static const char *in_full(const struct parser *p, const char *word, const char *const choices[])
{
    const char *full = NULL;
    size_t matches = 0;
    for (; p->is_link && *choices; choices++) {
        if (abbreviates(word, *choices)) {
            full = *choices;
            matches++;
        }
    }
    if (matches == 1)
        return full;
    return is_one_of(word, "skt") ? "socket" : word;
}

void set_core_order(struct parser *p, enum pin_order order, enum pin_level level)
{
    p->affinity.core_order = (struct core_order){.is_set = true, .order = order, .level = level};
}

/* Puts `count` ranks into each object of this level, on each host. */
static void map_per_object(struct parser *p, size_t count, enum pin_level level)
{
    if (level == PIN_LEVEL_MACHINE || !p->segment->distribution.quota ||
        p->affinity.quota_is_default) {
        p->segment->distribution.quota = count;
        p->segment->distribution.per = level;
        p->affinity.quota_is_default = true;
    }
    if (level != PIN_LEVEL_MACHINE)
        p->affinity.core_order = (struct core_order){true, PIN_ORDER_PER_OBJECT, level, count, 0};
    p->affinity.counts_threads |= level == PIN_LEVEL_THREAD;
}

int set_pool(struct parser *p, const char *value)
{
    p->affinity.pool_ordered = false;
    p->affinity.pool_origin = FROM_OPTION;
    p->affinity.names_for_segment = p->segment_only;
    p->affinity.off_by_variable &= !p->typed;
    return cpulist_read_each(&p->affinity.pool, value, PIN_NUMBERING_LOGICAL, p->err);
}

int set_ranks_per_socket(struct parser *p, const char *value)
{
    size_t count;
    if (read_count(value, PIN_MAX_HOST_RANKS, &count, p->err) < 0)
        return -1;
    map_per_object(p, count, PIN_LEVEL_PACKAGE);
    return 0;
}

int set_counts_threads(struct parser *p, const char *value)
{
    return read_switch(value, &p->affinity.counts_threads, p->err);
}

int set_rankfile(struct parser *p, const char *value)
{
    replace_text(&p->rankfile, value);
    p->affinity.off_by_variable &= !p->typed;
    return 0;
}

int set_ppr(struct parser *p, const char *value)
{
    char *policy = xformat("ppr:%s", value);
    int result = set_mapping(p, policy);
    free(policy);
    return result;
}

static bool is_device(const char *word)
{
    static const char *const kinds[] = {"gpu", "ib",  "pci",  "en",     "eth",
                                        "hfi", "hsn", "dist", "device="};
    for (size_t i = 0; i < PIN_COUNT(kinds); i++) {
        const char *rest = after_prefix(word, kinds[i]);
        if (rest && (!rest[strspn(rest, "0123456789")] || rest[-1] == '='))
            return true;
    }
    return false;
}

static int refuse_object(struct parser *p, const char *word, const char *choices)
{
    if (is_device(word))
        return refuse(p->err, "placing by a device is not supported; " HINT_NAME_CPUS);
    return refuse_word(word, choices, p->err);
}

static void set_crowding_by_modifier(struct parser *p, enum pin_crowding crowding)
{
    if (p->typed || p->job->crowding == PIN_CROWDING_WARN)
        p->job->crowding = crowding;
}

/* One of the words that may follow a mapping or a binding. */
static int read_modifier(struct parser *p, const char *word)
{
    const char *count = after_prefix(word, "pe=");
    if (count) {
        p->affinity.width_origin = FROM_MAPPING;
        if (read_count(count, PIN_MAX_CPUS, &p->affinity.width, p->err) < 0)
            return refuse(p->err, "after PE=, %s", p->err->text);
    } else if (is_one_of(word, "oversubscribe")) {
        set_crowding_by_modifier(p, PIN_CROWDING_ALLOW);
    } else if (is_one_of(word, "nooversubscribe")) {
        set_crowding_by_modifier(p, PIN_CROWDING_REFUSE);
    } else if (is_one_of(word, "hwtcpus corecpus")) {
        p->affinity.counts_threads = is_one_of(word, "hwtcpus");
    } else if (is_one_of(word, "nolocal")) {
        p->skip_this_host = true;
    } else if (is_one_of(word, "report display")) {
        p->job->report_bindings = true;
    } else if (is_one_of(word, "ordered")) {
        p->affinity.pool_ordered = true;
    } else if (*word >= '0' && *word <= '9') {
        return refuse(p->err, "a count is not supported here; " HINT_NAME_CPUS);
    } else if (!is_one_of(
                   word,
                   "span overload-allowed overload no-overload if-supported inherit noinherit")) {
        return refuse_word(
            word, "PE=N OVERSUBSCRIBE NOOVERSUBSCRIBE HWTCPUS NOLOCAL REPORT ORDERED SPAN", p->err);
    }
    return 0;
}

/* `fields` were separated by colons; older releases separate modifiers by commas too. */
static int read_modifiers(struct parser *p, char *const fields[])
{
    int result = 0;
    for (; *fields && result == 0; fields++) {
        const char *pool = after_prefix(*fields, "pe-list=");
        if (pool) {
            result = set_pool(p, pool);
            p->affinity.pool_origin = FROM_MAPPING;
            continue;
        }
        struct strings words = split(*fields, ",");
        for (size_t i = 0; i < words.count && result == 0; i++)
            result = read_modifier(p, in_full(p, words.items[i], modifiers));
        strings_clear(&words);
    }
    return result;
}

/* `fields` follow "ppr". */
static int read_ppr(struct parser *p, char *const fields[])
{
    size_t count;
    if (!fields[0] || !fields[1] || read_count(fields[0], PIN_MAX_HOST_RANKS, &count, p->err) < 0)
        return refuse(p->err, "write ppr:N:OBJECT with N from 1 to %d, as in ppr:2:socket",
                      PIN_MAX_HOST_RANKS);
    char *comma = strchr(fields[1], ',');
    if (comma)
        *comma = '\0';
    enum pin_level level = level_named(in_full(p, fields[1], policies));
    if (level == PIN_LEVELS)
        return refuse_object(p, fields[1], OBJECTS " node");
    map_per_object(p, count, level);
    if (comma && read_modifiers(p, (char *[]){comma + 1, NULL}) < 0)
        return -1;
    return read_modifiers(p, fields + 2);
}

static int map_by_rankfile(struct parser *p, char *const fields[])
{
    const char *path = NULL;
    for (; *fields; fields++) {
        if (after_prefix(*fields, "file="))
            path = after_prefix(*fields, "file=");
        else if (read_modifiers(p, (char *[]){*fields, NULL}) < 0)
            return -1;
    }
    if (!path)
        return refuse(p->err, "name the file, as in rankfile:file=PATH");
    return set_rankfile(p, path);
}

static int read_mapping(struct parser *p, char *const fields[])
{
    const char *policy = fields[0];
    enum pin_level level = level_named(policy);
    if (is_one_of(policy, "ppr"))
        return read_ppr(p, fields + 1);
    if (is_one_of(policy, "rankfile"))
        return map_by_rankfile(p, fields + 1);
    if (after_prefix(policy, "pe-list=") || after_prefix(policy, "pe="))
        return read_modifiers(p, fields);
    bool is_packed = level == PIN_LEVEL_CORE || level == PIN_LEVEL_THREAD;
    bool only_modifiers = !*policy && fields[1];
    if (is_one_of(policy, "node"))
        p->segment->distribution.order = DIST_BY_HOST;
    else if (is_one_of(policy, "seq"))
        p->segment->distribution.order = DIST_ONE_BY_ENTRY;
    else if (is_one_of(policy, "slot") || is_packed)
        set_core_order(p, PIN_ORDER_PACKED, 0);
    else if (level != PIN_LEVELS && level != PIN_LEVEL_MACHINE)
        set_core_order(p, PIN_ORDER_IN_TURN, level);
    else if (level == PIN_LEVELS && !is_one_of(policy, "none") && !only_modifiers)
        return refuse_object(p, policy, OBJECTS " slot node seq ppr:N:OBJECT");
    size_t *stride = &p->affinity.core_order.stride;
    bool has_stride =
        is_packed && fields[1] && read_count(fields[1], PIN_MAX_CPUS, stride, NULL) == 0;
    return read_modifiers(p, fields + 1 + has_stride);
}

static int read_fields(struct parser *p, const char *value,
                       int (*read)(struct parser *p, char *const fields[]))
{
    struct strings fields = split(value, ":");
    char *policy = xstrdup(in_full(p, fields.items[0], policies));
    free(fields.items[0]);
    fields.items[0] = policy;
    int result = read(p, fields.items);
    strings_clear(&fields);
    return result;
}

int set_mapping(struct parser *p, const char *value)
{
    if (*value != ':') { /* modifiers alone add to the mapping before */
        p->affinity.core_order = (struct core_order){0};
        p->segment->distribution.order = DIST_FILLING;
        if (p->affinity.width_origin == FROM_MAPPING)
            p->affinity.width = 0;
        if (p->affinity.pool_origin == FROM_MAPPING)
            cpulist_clear(&p->affinity.pool);
        if (p->affinity.quota_is_default)
            p->segment->distribution = (struct dist_rule){0};
    }
    return read_fields(p, value, read_mapping);
}

static int read_ranking(struct parser *p, char *const fields[])
{
    if (level_named(fields[0]) == PIN_LEVELS && !is_one_of(fields[0], "slot fill span"))
        return refuse_word(fields[0], OBJECTS " slot node fill span", p->err);
    p->affinity.rank_by_host = is_one_of(fields[0], "node");
    p->affinity.rank_by_core = is_one_of(fields[0], "core hwthread fill");
    while (*++fields) {
        if (!is_one_of(*fields, "fill span"))
            return refuse_word(*fields, "fill span", p->err);
        p->affinity.rank_by_core |= is_one_of(*fields, "fill");
    }
    return 0;
}

int set_ranking(struct parser *p, const char *value)
{
    return read_fields(p, value, read_ranking);
}

/* Hydra's "core:2". */
static int bind_to_several(struct parser *p, enum pin_level level, const char *text)
{
    size_t count;
    if (read_count(text, PIN_MAX_CPUS, &count, p->err) < 0)
        return -1;
    if (level < PIN_LEVEL_CORE && count > 1)
        return refuse(p->err, "only cores and hardware threads can be counted; " HINT_NAME_CPUS);
    if (level >= PIN_LEVEL_CORE) {
        p->affinity.width = count;
        p->affinity.width_origin = FROM_BINDING;
    }
    return 0;
}

static int read_binding(struct parser *p, char *const fields[])
{
    const char *policy = *fields++;
    struct binding binding = {.kind = BIND_LEVEL, .level = level_named(policy)};
    if (is_one_of(policy, "none"))
        binding.kind = BIND_NONE;
    else if (is_one_of(policy, "rr"))
        binding.kind = BIND_CPU_NUMBER;
    else if (is_one_of(policy, "cpu-list cpulist"))
        binding.kind = *fields && is_one_of(*fields, "ordered") ? BIND_POOL_ORDER : BIND_DEFAULT;
    else if (binding.level == PIN_LEVELS)
        return refuse_object(p, policy, "none " OBJECTS " rr user:CPUS cpu-list:ordered");
    affinity_bind(&p->affinity, binding, p->typed);
    if (binding.kind == BIND_POOL_ORDER)
        fields++;
    else if (binding.kind == BIND_LEVEL && *fields && **fields >= '0' && **fields <= '9' &&
             bind_to_several(p, binding.level, *fields++) < 0)
        return -1;
    return read_modifiers(p, fields);
}

int bind_to_sets(struct parser *p, const char *cpus, const char *between, char within)
{
    affinity_bind(&p->affinity, (struct binding){.kind = BIND_NAMED}, p->typed);
    p->affinity.names_for_segment = p->segment_only;
    return cpulist_read_sets(&p->affinity.bound, cpus, between, within, p->err);
}

int set_binding(struct parser *p, const char *value)
{
    const char *cpus = after_prefix(value, "user:");
    return cpus ? bind_to_sets(p, cpus, ",", '+') : read_fields(p, value, read_binding);
}
