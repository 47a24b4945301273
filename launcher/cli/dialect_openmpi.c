/* The options of Open MPI's mpirun, releases 4 and 5. */
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"

static int export_for_segment(struct parser *p, const char *value)
{
    return export_variable(p, LAYER_ENV, value);
}

/* `word` is a name and its list's separator, as in "PATH[:]". */
static int extend(struct parser *p, const char *word, enum list_end end)
{
    size_t length = strcspn(word, "[");
    if (!is_variable_name(word, length) || strlen(word) != length + 3 || word[length + 2] != ']')
        return refuse(p->err, "write a name and its separator, as in 'PATH[:]', and then a value");
    char *name = must(strndup(word, length));
    extend_variable(p, name, end, word[length + 1], p->second);
    free(name);
    return 0;
}

static int prepend(struct parser *p, const char *word)
{
    return extend(p, word, AT_FRONT);
}

static int append(struct parser *p, const char *word)
{
    return extend(p, word, AT_BACK);
}

static int set_prefix(struct parser *p, const char *prefix)
{
    char *bin = xformat("%s/bin", prefix), *lib = xformat("%s/lib", prefix);
    extend_variable(p, "PATH", AT_FRONT, ':', bin);
    extend_variable(p, "LD_LIBRARY_PATH", AT_FRONT, ':', lib);
    free(bin);
    free(lib);
    return 0;
}

static int set_pid_file(struct parser *p, const char *value)
{
    replace_text(&p->job->pid_file, value);
    return *value ? 0 : refuse(p->err, "name a file, or write - for stdout or + for stderr");
}

static const struct option options[] = {
    {{"-x"},
     "NAME[=VALUE]",
     FOR_LEADING,
     export_for_segment,
     .early = true,
     .help = "set a variable for the ranks"},
    {{"--rank-by"},
     "POLICY",
     FOR_LEADING,
     set_ranking,
     .help = "number the ranks by core, by node or as mapped"},
    {{"-pernode"}, NULL, FOR_LEADING, set_ranks_per_host, "1", .help = "-ppn 1"},
    {{"-npersocket"}, "N", FOR_LEADING, set_ranks_per_socket, .help = "--map-by ppr:N:socket"},
    {{"-bynode"}, NULL, FOR_LEADING, set_mapping, "node", .help = "--map-by node"},
    {{"-bysocket"}, NULL, FOR_LEADING, set_mapping, "socket", .help = "--map-by socket"},
    {{"-bycore", "-byslot"}, NULL, FOR_LEADING, set_mapping, "core", .help = "--map-by core"},
    {{"-bind-to-core"}, NULL, FOR_LEADING, set_binding, "core", .help = "--bind-to core"},
    {{"-bind-to-socket"}, NULL, FOR_LEADING, set_binding, "socket", .help = "--bind-to socket"},
    {{"-bind-to-none"}, NULL, FOR_LEADING, set_binding, "none", .help = "--bind-to none"},
    {{"-cpus-per-proc"}, "N", FOR_LEADING, set_width, .help = "cores a rank"},
    {{"--use-hwthread-cpus"},
     NULL,
     FOR_LEADING,
     set_counts_threads,
     "yes",
     .help = "count hardware threads, not cores"},
    {{"--cpu-set", "--cpu-list"},
     "LIST",
     FOR_LEADING,
     set_pool,
     .help = "place within these logical cores"},
    {{"-rf", "--rankfile"},
     "FILE",
     FOR_LEADING,
     set_rankfile,
     .help = "a host and cores for each rank"},
    {{"--default-hostfile"},
     "FILE",
     FOR_JOB,
     set_optional_hostfile,
     .help = "the hosts, if no others are named"},
    {{"-nolocal"}, NULL, FOR_JOB, set_nolocal, "yes", .help = "leave this host out"},
    {{"--display-map", "--display-devel-map"},
     .flag = JOB_FLAG(report_bindings),
     .help = "--report-bindings"},
    {{"--display"}, "WHAT", FOR_JOB, set_display, .help = "bind or map: --report-bindings"},
    {{"--tag-output"},
     NULL,
     FOR_JOB,
     set_tagging,
     "yes",
     .help = "start lines with [1,RANK]<stdout>:"},
    {{"--timestamp-output"},
     NULL,
     FOR_JOB,
     set_output,
     "timestamp",
     .help = "start lines with the date and time"},
    {{"--merge-stderr-to-stdout"},
     .flag = JOB_FLAG(output.merge_stderr),
     .help = "send the ranks' stderr to stdout"},
    {{"--output-filename", "--output-directory"},
     "DIR",
     FOR_JOB,
     set_output_folder,
     .help = "copy output to DIR/1/rank.N/stdout and stderr"},
    {{"--output"},
     "LIST",
     FOR_JOB,
     set_output,
     .help = "tag, rank, timestamp, merge, dir=DIR, file=NAME"},
    {{"--report-pid"},
     "FILE",
     FOR_JOB,
     set_pid_file,
     .help = "write pinrun's process id there; - is stdout"},
    {{"--runtime-options", "--rtos"},
     "LIST",
     FOR_JOB,
     set_runtime_options,
     .help = "error-nonzero-status=0, recoverable, timeout=TIME"},

    {{"--ppr"}, "N:OBJECT", FOR_LEADING, .set = set_ppr},
    {{"--set-env"}, "NAME=VALUE", FOR_LEADING, export_for_segment, .early = true},
    {{"--unset-env"}, "NAME", .set = exclude_for_job},
    {{"--prepend-env"}, "NAME[:] VALUE", .set = prepend},
    {{"--append-env"}, "NAME[:] VALUE", .set = append},
    {{"--prefix"}, "DIR", .set = set_prefix},
    {{"--launch-agent"}, "COMMAND", .set = set_launch_agent},
    {{"--exec-agent"}, "COMMAND", .set = set_exec_agent},
    {{"--spawn-timeout"}, "TIME", .set = set_connect_timeout},
    {{"--forward-signals"}, "SIGNALS", .set = check_forwarded_signals},
    {{"--enable-recovery"}, .set = set_keep_going, .preset = "yes"},
    {{"--disable-recovery"}, .set = set_keep_going, .preset = "no"},
    {{"--display-diffable-map", "--output-proctable"},
     "[=WHERE]",
     .flag = JOB_FLAG(report_bindings)},
    {{"--display-comm"}, .preset = "mpi_init", .defines = MCA("ompi_display_comm")},
    {{"--display-comm-finalize"}, .preset = "mpi_finalize", .defines = MCA("ompi_display_comm")},
    {{"--initial-errhandler"}, "NAME", .defines = MCA("mpi_initial_errhandler")},
    {{"--memory-alloc-kinds"}, "KINDS", .defines = MCA("mpi_memory_alloc_kinds")},
    {{"--stream-buffering"}, "MODE", .defines = MCA("ompi_stream_buffering")},

    {.names = {"--allow-run-as-root", "-q", "--quiet", "--noprefix", "--no-app-prefix",
               "--enable-orterun-prefix-by-default", "--no-aggregate-help", "--no-ready-msg"}},
    {.names = {"--display-allocation", "--display-devel-allocation", "--display-topo",
               "--show-progress", "--report-child-jobs-separately"}},
    {.names = {"-d", "--debug-devel", "--debug-daemons", "--debug-daemons-file",
               "--leave-session-attached", "--parsable", "--parseable"}},
    {.names = {"--hetero-nodes", "--do-not-resolve", "--enable-instant-on-support",
               "--fwd-mpirun-port", "--novm", "--use-regexp"}},
    {{"--fwd-environment"}, .operands = "[=SWITCH]"},
    {{"-cf", "--cartofile", "--personality", "--tmpdir", "--pmix-prefix", "--app-pmix-prefix",
      "--gpu-support"},
     .operands = "VALUE"},

    {{"-debug", "-debugger", "-tv", "-xterm", "--stop-on-exec", "--stop-in-init", "--stop-in-app"},
     .refusal = HINT_TOOL_FIRST},
    {{"--preload-binary", "--preload-files"}, .refusal = "copy the files to the hosts first"},
    {{"--xml", "--xml-file"}, .refusal = HINT_OUTPUT_FILES},
    {{"--add-host", "--add-hostfile", "--max-vm-size"}, .refusal = HINT_NAME_HOSTS},
    {{"--set-cwd-to-session-dir"}, .refusal = "name a directory with -wdir"},
    {{"--index-argv-by-rank"}, .refusal = "start the program from a script that reads $PIN_RANK"},
    {{"--set-sid"}, .refusal = "put setsid before the whole line"},
    {{"--dvm", "--hnp", "--ompi-server", "--system-server", "--report-uri", "--report-events",
      "--singleton", "--keepalive"},
     .refusal = HINT_OWN_LAUNCHER},
    {{"--continuous", "--pset"}, .refusal = HINT_OWN_LAUNCHER},
    {{"--with-ft", "--max-restarts"}, "VALUE", .refusal = HINT_OWN_LAUNCHER},
    {.names = {NULL}},
};

const struct dialect dialect_openmpi = {"Open MPI's options", options,
                                        (const struct variable[]){{.names = {NULL}}}};
