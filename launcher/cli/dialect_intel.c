/* What Intel MPI adds to Hydra. */
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"
#include "launcher/cli/variables.h"

static int read_domain(struct parser *p, const char *shape, struct binding *binding)
{
    binding->level = level_named(shape);
    if (binding->level == PIN_LEVEL_MACHINE)
        binding->kind = BIND_NONE;
    else if (binding->level != PIN_LEVELS)
        binding->kind = BIND_LEVEL;
    else if (is_one_of(shape, "omp auto"))
        binding->kind = is_one_of(shape, "omp") ? BIND_OMP : BIND_AUTO;
    else if (*shape >= '0' && *shape <= '9')
        return read_count(shape, PIN_MAX_CPUS, &binding->threads, p->err);
    else
        return refuse_word(
            shape, "auto omp core socket numa cache1 cache2 cache3 node NUMBER [MASKS]", p->err);
    return 0;
}

static int set_domain(struct parser *p, const char *value)
{
    const char *list = after_prefix(value, "list:");
    if (list)
        return bind_to_sets(p, list, ":", ',');
    static const char layouts[] = "platform compact scatter";
    struct binding binding = {.kind = BIND_THREADS, .is_domain = true};
    struct strings fields = split(value, ":");
    int result;
    if (fields.count > 1 && !is_one_of(strchr(value, ':') + 1, layouts)) {
        result = refuse_word(strchr(value, ':') + 1, layouts, p->err);
    } else if (*value == '[') {
        binding.kind = BIND_NAMED;
        p->affinity.names_for_segment = p->segment_only;
        result = cpulist_read_masks(&p->affinity.bound, fields.items[0], p->err);
    } else {
        result = read_domain(p, fields.items[0], &binding);
    }
    affinity_bind(&p->affinity, binding, p->typed);
    strings_clear(&fields);
    return result;
}

static int set_order(struct parser *p, const char *value)
{
    static const char orders[] = "compact scatter bunch spread range";
    if (is_one_of(value, "compact"))
        set_core_order(p, PIN_ORDER_PACKED, 0);
    else if (is_one_of(value, "scatter"))
        set_core_order(p, PIN_ORDER_IN_TURN, PIN_LEVEL_PACKAGE);
    else if (is_one_of(value, orders))
        set_core_order(p, PIN_ORDER_BALANCED, 0);
    else
        return refuse_word(value, orders, p->err);
    return 0;
}

static int set_cell(struct parser *p, const char *value)
{
    p->affinity.cell_is_core = is_one_of(value, "core");
    return is_one_of(value, "core unit") ? 0 : refuse_word(value, "core unit", p->err);
}

static int read_processor_word(struct parser *p, const char *word)
{
    const char *order = after_prefix(word, "map=");
    if (order)
        return set_order(p, order);
    if (strchr(word, '='))
        return refuse(p->err, "%.*s= is not supported; " HINT_NAME_CPUS, (int)strcspn(word, "="),
                      word);
    if (is_one_of(word, "allsocks allsockets"))
        return set_order(p, "scatter");
    return is_one_of(word, "all allcores")
               ? 0
               : refuse_word(word, "all allcores allsocks CPUS", p->err);
}

static int set_processors(struct parser *p, const char *value)
{
    p->affinity.off_by_variable &= !p->typed;
    if (*value >= '0' && *value <= '9' && !strchr(value, '=')) {
        p->affinity.names_for_segment = p->segment_only;
        return cpulist_read_each(&p->affinity.listed, value, PIN_NUMBERING_OS, p->err);
    }
    struct strings words = split(value, ":,");
    int result = 0;
    cpulist_clear(&p->affinity.listed);
    p->affinity.expects_wide = true;
    if (strcasestr(value, "grain=") || strcasestr(value, "shift="))
        result = refuse(p->err, "grain= and shift= are not supported; " HINT_NAME_CPUS);
    for (size_t i = 0; i < words.count && result == 0; i++)
        result = read_processor_word(p, words.items[i]);
    strings_clear(&words);
    return result;
}

static int set_map(struct parser *p, const char *value)
{
    return is_one_of(value, "compact scatter bunch spread") ? set_order(p, value)
                                                            : set_processors(p, value);
}

static int read_binding_part(struct parser *p, char *part)
{
    static const struct {
        const char *key;
        setter *set;
    } keys[] = {{"pin", set_pinning},
                {"domain", set_domain},
                {"order", set_order},
                {"cell", set_cell},
                {"map", set_map}};
    char *value = part;
    const char *key = trim(strsep(&value, "="));
    for (size_t i = 0; value && i < PIN_COUNT(keys); i++) {
        if (is_one_of(key, keys[i].key))
            return keys[i].set(p, trim(value));
    }
    return refuse_word(key, "pin= domain= order= cell= map=", p->err);
}

/* Intel's "pin=1;domain=socket", or what Hydra now calls -bind-to. */
static int set_either_binding(struct parser *p, const char *value)
{
    if (value[strcspn(value, "=:")] != '=')
        return set_binding(p, value);
    struct strings parts = split(value, ";");
    bool off = false;
    int result = 0;
    for (size_t i = 0; i < parts.count && result == 0; i++) {
        p->affinity.off_by_option = false;
        if (*parts.items[i])
            result = read_binding_part(p, parts.items[i]);
        off |= p->affinity.off_by_option;
    }
    p->affinity.off_by_option = off;
    strings_clear(&parts);
    return result;
}

static int set_fabrics(struct parser *p, const char *value)
{
    const char *between = strchr(value, ':') ? strchr(value, ':') + 1 : value;
    if (is_one_of(between, "ofa dapl verbs"))
        p->job->fabric = FABRIC_VERBS;
    else if (is_one_of(between, "tcp"))
        p->job->fabric = FABRIC_TCP;
    else if (is_one_of(between, "shm"))
        p->job->fabric = FABRIC_SHM;
    else if (is_one_of(between, "ofi tmi"))
        p->job->fabric = FABRIC_AUTO;
    else
        return refuse_word(between, "shm ofi ofa dapl tcp tmi", p->err);
    p->job->fabric_is_preference = true;
    return 0;
}

/* The level may have a sign before it, and flags after it. */
static int set_debug(struct parser *p, const char *value)
{
    enum { SHOWS_PINNING = 4 };
    p->job->report_bindings |= strtol(value + strspn(value, "+-"), NULL, 10) >= SHOWS_PINNING;
    return 0;
}

static int preload(struct parser *p, const char *library)
{
    extend_variable(p, "LD_PRELOAD", AT_BACK, ':', library);
    return 0;
}

static int preload_tracer(struct parser *p, const char *library)
{
    return preload(p, library ?: variable_value(p, "I_MPI_JOB_TRACE_LIBS") ?: "libVT.so");
}

static int preload_checker(struct parser *p, const char *library)
{
    return preload(p, library ?: variable_value(p, "I_MPI_JOB_CHECK_LIBS") ?: "libVTmc.so");
}

static int set_respect_for_mask(struct parser *p, const char *value)
{
    p->job->ignore_inherited_mask = is_off(value);
    return 0;
}

static const struct option options[] = {
    {{"-rr"}, NULL, FOR_LEADING, set_ranking, "node", .help = "one rank to each host in turn"},
    {{"-binding"},
     "SETTINGS",
     FOR_LEADING,
     set_either_binding,
     .help = "pin=, domain=, order=, cell=, map=; or as --bind-to"},
    {{"-gwdir"}, "DIR", FOR_LEADING, set_directory, .help = "-wdir for every segment"},
    {{"-gpath"}, "DIRS", FOR_LEADING, set_path, .help = "-path for every segment"},
    {{"-gtool"}, "COMMAND:RANKS", FOR_JOB, set_gtool, .help = "as --tool; put ';' between several"},
    {{"-gtoolfile"}, "FILE", FOR_JOB, set_gtool_file, .help = "the same, a tool a line"},
    {{"-print-rank-map"}, .flag = JOB_FLAG(report_bindings), .help = "--report-bindings"},

    {{"-cpu-bind"}, "list:CPUS|N", FOR_LEADING, .set = set_domain},
    {{"-genvexcl"}, "NAMES", .set = exclude_for_job},
    {{"-envexcl"}, "NAMES", FOR_SEGMENT, .set = exclude_for_segment},
    {{"-r"}, "PROGRAM", .set = set_launcher_program},
    {{"-noconf"}, .special = DROPS_DEFAULTS},
    {{"-trace"}, "[=LIBRARY]", .set = preload_tracer},
    {{"-check_mpi", "-check-mpi", "-check"}, "[=LIBRARY]", .set = preload_checker},
    {{"-trace-imbalance", "-trace_imbalance"}, .set = preload, .preset = "libVTim.so"},
    {{"-ilp64"}, .set = preload, .preset = "libmpi_ilp64.so"},
    {{"-prot"}, .preset = "1", .defines = "I_MPI_PRINT_PROT"},
    {{"-silent-abort"}, .preset = "1", .defines = "I_MPI_SILENT_ABORT"},

    {.names = {"-ordered-output", "-v6", "-prefork", "-pmi-aggregate", "-pmi-noaggregate"}},
    {{"-branch-count", "-tree-width", "-pmi-connect", "-use-app-topology"}, .operands = "VALUE"},

    {{"-gdb", "-gdba", "-gdb-args", "-gdb-ia", "-idb", "-tva"}, .refusal = HINT_TOOL_FIRST},
    {{"-aps", "-mps"}, .refusal = HINT_TOOL_FIRST},
    {{"-trace-pt2pt", "-trace-collectives"},
     .refusal = "name the tracer's filter with -genv VT_CONFIG"},
    {{"-IB", "-DAPL", "-RDMA"}, .refusal = "use --fabric shm:verbs"},
    {.names = {NULL}},
};

static const struct variable variables[] = {
    {{"I_MPI_PIN"}, set_pinning, FOR_SEGMENT, .top_level = true},
    {{"I_MPI_PIN_DOMAIN"}, set_domain, FOR_SEGMENT, .top_level = true},
    {{"I_MPI_PIN_CELL"}, set_cell, FOR_SEGMENT, .top_level = true},
    {{"I_MPI_PIN_ORDER"}, set_order, FOR_SEGMENT, .top_level = true},
    {{"I_MPI_PIN_PROCS", "I_MPI_PIN_PROCESSOR_LIST"},
     set_processors,
     FOR_SEGMENT,
     .top_level = true},
    {{"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST"}, set_excluded, FOR_JOB, .top_level = true},
    {{"I_MPI_PERHOST"}, set_ranks_per_host, FOR_SEGMENT, .top_level = true},
    {{"I_MPI_HYDRA_HOST_FILE"}, set_default_hostfile, FOR_JOB, .top_level = true},
    {{"I_MPI_FABRICS"}, set_fabrics, .scope = FOR_JOB},
    {{"I_MPI_DEBUG"}, set_debug, .scope = FOR_JOB},
    {{"I_MPI_HYDRA_IFACE"}, set_interface, .scope = FOR_JOB},
    {{"I_MPI_HYDRA_BOOTSTRAP"}, set_launcher, .scope = FOR_JOB},
    {{"I_MPI_HYDRA_BOOTSTRAP_EXEC"}, set_launcher_program, .scope = FOR_JOB},
    {{"I_MPI_MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT"}, set_timeout, .scope = FOR_JOB},
    {{"I_MPI_JOB_STARTUP_TIMEOUT"}, set_connect_timeout, .neutral = "0 -1"},
    {{"I_MPI_HYDRA_HOSTS_GROUP"}, set_default_hosts, .top_level = true},
    {{"I_MPI_PIN_RESPECT_CPUSET"}, set_respect_for_mask, .top_level = true},
    {{"I_MPI_GTOOL"}, set_gtool, .top_level = true},
    {{"I_MPI_FAULT_CONTINUE"}, set_keep_going, .preset = "yes"},

    {{"I_MPI_PIN_GRAIN", "I_MPI_PIN_SHIFT", "I_MPI_PIN_OFFSET"}, .refusal = HINT_NAME_CPUS},
    {{"I_MPI_BIND_NUMA", "I_MPI_HBW_POLICY", "I_MPI_HBM_POLICY"},
     .neutral = "localalloc",
     .refusal = "name the NUMA nodes with -membind"},
    {{"I_MPI_OFFLOAD_DEVICES", "I_MPI_OFFLOAD_DEVICE_LIST", "I_MPI_OFFLOAD_CELL_LIST",
      "I_MPI_OFFLOAD_DOMAIN", "I_MPI_OFFLOAD_DOMAIN_SIZE"},
     .neutral = "all -1",
     .refusal = HINT_GPUS},
    {{"MPIEXEC_TIMEOUT_SIGNAL", "I_MPI_JOB_TIMEOUT_SIGNAL", "I_MPI_JOB_ABORT_SIGNAL"},
     .neutral = "0 9 15",
     .refusal = "ranks get SIGTERM and then SIGKILL; for another signal, use timeout -s"},
    {{"I_MPI_HYDRA_NAMESERVER", "I_MPI_FAULT_NODE_CONTINUE"}, .refusal = HINT_OWN_LAUNCHER},
    {.names = {NULL}},
};

const struct dialect dialect_intel = {"Intel MPI's options", options, variables};
