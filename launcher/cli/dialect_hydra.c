/* Hydra, the mpiexec of MPICH and of MVAPICH. */

#include "launcher/cli/dialect.h"

static int set_propagation(struct parser *p, const char *value)
{
    return set_genv_list(p, is_one_of(value, "all") ? NULL : "");
}

/* Pin finds the batch system itself; "user" says to take no hosts from it. */
static int set_resource_manager(struct parser *p, const char *value)
{
    p->ignores_batch_hosts = is_one_of(value, "user");
    return 0;
}

static int set_universe(struct parser *p, const char *value)
{
    p->job->universe = 0;
    if (is_one_of(value, "system infinite"))
        return 0;
    return read_count(value, JOB_MAX_RANKS, &p->job->universe, p->err);
}

static int set_memory_policy(struct parser *p, const char *value)
{
    struct strings fields = split(value, ":");
    const char *policy = fields.items[0], *nodes = fields.items[1];
    struct job *job = p->job;
    int result = 0;
    hwloc_bitmap_free(job->memory_nodes);
    job->memory_nodes = NULL;
    job->memory_policy = is_one_of(policy, "bind")         ? MEMORY_BIND
                         : is_one_of(policy, "interleave") ? MEMORY_INTERLEAVE
                                                           : MEMORY_NEAR;
    if (job->memory_policy == MEMORY_NEAR && !is_one_of(value, "none firsttouch"))
        result = refuse_word(value, "none firsttouch bind:NODES interleave:NODES", p->err);
    else if (nodes &&
             (fields.count > 2 || !*nodes || read_set(nodes, &job->memory_nodes, NULL) < 0))
        result = refuse(p->err, "write the NUMA nodes as a list, as in %s:0-1,3", policy);
    strings_clear(&fields);
    return result;
}

static int set_label(struct parser *p, const char *pattern)
{
    return set_pattern(p, &p->job->output.label, pattern);
}

static int set_stdout_file(struct parser *p, const char *pattern)
{
    return set_file_pattern(p, &p->job->output.files[0], pattern);
}

static int set_stderr_file(struct parser *p, const char *pattern)
{
    return set_file_pattern(p, &p->job->output.files[1], pattern);
}

static const struct option options[] = {
    {{"-genv"},
     "NAME VALUE",
     FOR_JOB,
     define_for_job,
     .early = true,
     .special = TAKES_ASSIGNMENT,
     .help = "set a variable for every rank; also NAME=VALUE"},
    {{"-env"},
     "NAME VALUE",
     FOR_SEGMENT,
     define_for_segment,
     .early = true,
     .special = TAKES_ASSIGNMENT,
     .help = "the same, for this segment"},
    {{"-genvlist"}, "NAMES", FOR_JOB, set_genv_list, .help = "pass on only these variables"},
    {{"-genvnone"}, NULL, FOR_JOB, set_genv_list, "", .help = "pass on no variables"},
    {{"-envlist"}, "NAMES", FOR_SEGMENT, set_env_list, .help = "-genvlist for this segment"},
    {{"-envnone"}, NULL, FOR_SEGMENT, set_env_list, "", .help = "-genvnone for this segment"},
    {{"-membind"}, "POLICY", FOR_JOB, set_memory_policy, .help = "bind:NODES or interleave:NODES"},
    {{"-gpus-per-proc", "-g"}, "N", FOR_LEADING, set_gpus, .help = "--gpus-per-rank"},
    {{"-iface"}, "NAME", FOR_JOB, set_interface, .help = "the network interface for TCP"},
    {{"-launcher", "-bootstrap"},
     "KIND",
     FOR_JOB,
     set_launcher,
     .help = "reach hosts by ssh, rsh, fork or the batch system"},
    {{"-launcher-exec", "-bootstrap-exec"},
     "PROGRAM",
     FOR_JOB,
     set_launcher_program,
     .help = "use this in place of ssh"},
    {{"-bootstrap-exec-args"},
     "WORDS",
     FOR_JOB,
     set_launcher_arguments,
     .help = "more arguments for ssh"},
    {{"-l", "-prepend-rank"}, NULL, FOR_JOB, set_label, "[%r] ", .help = "start lines with [RANK]"},
    {{"-prepend-pattern"},
     "PATTERN",
     FOR_JOB,
     set_label,
     .help = "start lines with this: %r rank, %h host, %t time"},
    {{"-outfile-pattern", "-outfile"},
     "PATTERN",
     FOR_JOB,
     set_stdout_file,
     .help = "send stdout to these files"},
    {{"-errfile-pattern", "-errfile"},
     "PATTERN",
     FOR_JOB,
     set_stderr_file,
     .help = "send stderr to these files"},
    {{"-usize"}, "N", FOR_JOB, set_universe, .help = "the value of MPI_UNIVERSE_SIZE"},
    {{"-disable-auto-cleanup", "-dac"},
     NULL,
     FOR_JOB,
     set_keep_going,
     "yes",
     .help = "when a rank fails, the others go on"},
    {{"-pmi-port"},
     .flag = JOB_FLAG(pmi_port),
     .help = "offer PMI on a port, not on an inherited socket"},

    {{"-genvall"}, .set = set_propagation, .preset = "all"},
    {{"-enable-auto-cleanup"}, .set = set_keep_going, .preset = "no"},
    {{"-enable-x"}, .set = set_x_forwarding, .preset = "-X"},
    {{"-disable-x"}, .set = set_x_forwarding, .preset = "-x"},
    {{"-skip-launch-node"}, .set = set_nolocal, .preset = "yes"},
    {{"-rmk"}, "KIND", .set = set_resource_manager},
    {{"-prepend-timestamp"}, .set = set_label, .preset = "%T : "},

    {.names = {"-envall", "-v", "-verbose", "-print-all-exitcodes", "-profile", "-hybrid-hosts",
               "-enable-hostname-propagation", "-disable-hostname-propagation"}},
    {{"-arch", "-demux", "-topolib", "-localhost"}, .operands = "VALUE"},

    {{"-soft", "-file"}, .refusal = "give -n a number of ranks"},
    {{"-rankmap", "-order-nodes"}, .refusal = HINT_NAME_HOSTS},
    {{"-output-from"}, .refusal = HINT_OUTPUT_FILES},
    {{"-gpu-subdevs-per-proc"}, "N", .refusal = HINT_GPUS},
    {{"-nameserver", "-pmi_args"}, .refusal = HINT_OWN_LAUNCHER},
    {.names = {NULL}},
};

static const struct variable variables[] = {
    {{"HYDRA_HOST_FILE"}, set_default_hostfile, FOR_JOB, .top_level = true},
    {{"HYDRA_BINDING"}, set_binding, FOR_SEGMENT, .top_level = true},
    {{"HYDRA_MAPPING"}, set_mapping, FOR_SEGMENT, .top_level = true},
    {{"HYDRA_MEMBIND"}, set_memory_policy, FOR_JOB, .top_level = true},
    {{"HYDRA_IFACE"}, set_interface, .scope = FOR_JOB},
    {{"HYDRA_BOOTSTRAP", "HYDRA_LAUNCHER"}, set_launcher, .scope = FOR_JOB},
    {{"HYDRA_BOOTSTRAP_EXEC", "HYDRA_LAUNCHER_EXEC"}, set_launcher_program, .scope = FOR_JOB},
    {{"HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"},
     set_launcher_arguments,
     .scope = FOR_JOB},
    {{"HYDRA_RMK", "I_MPI_HYDRA_RMK"}, set_resource_manager, .scope = FOR_JOB},
    {{"HYDRA_ENV"}, set_propagation, .scope = FOR_JOB},
    {{"HYDRA_TOPO_DEBUG"}, set_report, .scope = FOR_JOB},
    {{"MPIEXEC_UNIVERSE_SIZE"}, set_universe, FOR_JOB, .top_level = true},
    {{"MPIEXEC_TIMEOUT"}, set_timeout, .scope = FOR_JOB},
    {.names = {NULL}},
};

const struct dialect dialect_hydra = {"Hydra's options (MPICH, MVAPICH, Intel MPI)", options,
                                      variables};
