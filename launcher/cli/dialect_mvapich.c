/* MVAPICH's variables, and the options of its mpirun_rsh. */
#include "launcher/cli/dialect.h"

static int set_cpu_mapping(struct parser *p, const char *value)
{
    p->affinity.names_for_segment = p->segment_only;
    return cpulist_read_sets(&p->affinity.listed, value, ":", ',', p->err);
}

static int set_level(struct parser *p, const char *value)
{
    struct binding binding = {.kind = BIND_LEVEL, .level = level_named(value)};
    if (binding.level == PIN_LEVELS)
        return refuse_word(value, "core socket numanode", p->err);
    affinity_bind(&p->affinity, binding, p->typed);
    return 0;
}

static int set_policy(struct parser *p, const char *value)
{
    if (is_one_of(value, "bunch"))
        set_core_order(p, PIN_ORDER_PACKED, 0);
    else if (is_one_of(value, "scatter"))
        set_core_order(p, PIN_ORDER_IN_TURN, PIN_LEVEL_PACKAGE);
    else if (is_one_of(value, "hybrid"))
        set_core_order(p, PIN_ORDER_BALANCED, 0);
    else
        return refuse_word(value, "bunch scatter hybrid", p->err);
    return 0;
}

/* The other values differ in which hardware threads of its cores a rank gets. */
static int set_hybrid_policy(struct parser *p, const char *value)
{
    if (is_one_of(value, "bunch linear compact"))
        return set_policy(p, "bunch");
    return set_policy(p, is_one_of(value, "scatter") ? value : "hybrid");
}

/* Intel MPI's --rsh=PROGRAM has the same name. */
static int set_rsh(struct parser *p, const char *program)
{
    return program ? set_launcher_program(p, program) : set_launcher(p, "rsh");
}

static const struct option options[] = {
    {{"-ssh"}, NULL, FOR_JOB, set_launcher, "ssh", .help = "reach hosts by ssh"},
    {{"-rsh"}, "[=PROGRAM]", FOR_JOB, set_rsh, .help = "reach hosts by rsh, or by this program"},
    {.names = {"-export", "-export-all", "-legacy", "-fastssh", "-dpm"}},
    {{"-sg"}, .refusal = "put sg and the group before the program"},
    {{"-sparehosts", "-spawnfile", "-dpmspawn", "-startedByTv"}, .refusal = HINT_OWN_LAUNCHER},
    {{"-paramfile"}, .refusal = HINT_USE_VARIABLES},
    {.names = {NULL}},
};

static const struct variable variables[] = {
    {{"MV2_ENABLE_AFFINITY"}, set_pinning, FOR_SEGMENT, .top_level = true},
    {{"MV2_CPU_MAPPING"}, set_cpu_mapping, FOR_SEGMENT, .top_level = true},
    {{"MV2_CPU_BINDING_LEVEL"}, set_level, FOR_SEGMENT, .top_level = true},
    {{"MV2_CPU_BINDING_POLICY"}, set_policy, FOR_SEGMENT, .top_level = true},
    {{"MV2_HYBRID_BINDING_POLICY"}, set_hybrid_policy, FOR_SEGMENT, .top_level = true},
    {{"MV2_MPIRUN_TIMEOUT"}, set_connect_timeout, .neutral = "0"},
    {{"MV2_THREADS_PER_PROCESS"}, set_width, FOR_SEGMENT, .top_level = true},
    {{"MV2_SHOW_CPU_BINDING"}, set_report, .scope = FOR_JOB},
    {.names = {NULL}},
};

const struct dialect dialect_mvapich = {"mpirun_rsh's options", options, variables};
