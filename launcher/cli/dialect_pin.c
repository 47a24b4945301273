/* Pin's own options and variables, and those that every launcher has. Add a new option here. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/dialect.h"

static int set_ranks(struct parser *p, const char *value)
{
    p->segment->group.nranks = 0;
    if (p->is_link && p->variables_of & OPEN_MPI && strcmp(value, "0") == 0)
        return 0; /* as many as there are slots */
    if (read_count(value, JOB_MAX_RANKS, &p->segment->group.nranks, p->err) < 0)
        return refuse(p->err, "give -n a number of ranks from 1 to %d", JOB_MAX_RANKS);
    return 0;
}

static int set_cores_per_rank(struct parser *p, const char *value)
{
    /* Unlike another launcher's spelling, this can only be meant for Pin. */
    p->affinity.off_by_variable = false;
    if (p->job->no_wireup) /* the list is for the launcher that is being run */
        cpulist_clear(&p->affinity.listed);
    return set_width(p, value);
}

static int add_hosts(struct parser *p, const char *value)
{
    return host_list_read(&p->choice->listed, &p->known, value, p->err);
}

static int set_hostfile(struct parser *p, const char *value)
{
    p->choice->file = value;
    return 0;
}

/* Intel MPI reads a file here, and MPICH a list. */
static int add_hosts_or_file(struct parser *p, const char *value)
{
    bool is_list = access(value, F_OK) < 0 && !strchr(value, '/');
    return is_list ? add_hosts(p, value) : set_hostfile(p, value);
}

static int set_when_full(struct parser *p, const char *value)
{
    for (enum pin_when_full i = PIN_WHEN_FULL_WAIT; i <= PIN_WHEN_FULL_SHARE; i++) {
        if (is_one_of(value, pin_when_full_names[i])) {
            p->job->when_full = i;
            return 0;
        }
    }
    return refuse_word(value, "wait fail share", p->err);
}

static int set_wait_timeout(struct parser *p, const char *value)
{
    return read_duration(value, &p->job->wait_timeout, p->err);
}

static int set_kill_after(struct parser *p, const char *value)
{
    return read_duration(value, &p->job->kill_after, p->err);
}

static int set_mem_limit(struct parser *p, const char *value)
{
    return read_size(value, &p->job->mem_limit, p->err);
}

static int set_mem_per_rank(struct parser *p, const char *value)
{
    uint64_t earlier = p->job->mem_per_rank;
    if (read_size(value, &p->job->mem_per_rank, p->err) < 0)
        return -1;
    if (earlier && earlier != p->job->mem_per_rank)
        return refuse(p->err, "a job has one such size, and a host's ranks divide the sum as they "
                              "like; give it once, as their average");
    return 0;
}

static int set_report_file(struct parser *p, const char *value)
{
    if (value && !*value)
        return refuse(p->err, "name a file after the '=', or leave that out for a table on stderr");
    replace_text(&p->job->report_file, value);
    return 0;
}

static int set_link_timeout(struct parser *p, const char *value)
{
    return read_positive_duration(value, &p->job->link_timeout, p->err);
}

static int set_ssh_reuse(struct parser *p, const char *value)
{
    return read_duration(is_off(value) ? "0" : value, &p->job->ssh_reuse, p->err);
}

static int set_tuning(struct parser *p, const char *value)
{
    bool on = true;
    int result = read_switch(value, &on, p->err);
    p->job->no_tuning = !on;
    return result;
}

static int set_move(struct parser *p, const char *value)
{
    bool on = true;
    int result = read_switch(value, &on, p->err);
    p->job->no_move = !on;
    return result;
}

static int set_fanout(struct parser *p, const char *value)
{
    return read_count(value, JOB_MAX_HOSTS, &p->job->fanout, p->err);
}

static int set_fabric(struct parser *p, const char *value)
{
    static const char *const names[] = {[FABRIC_AUTO] = "auto",
                                        [FABRIC_SHM] = "shm",
                                        [FABRIC_VERBS] = "shm:verbs",
                                        [FABRIC_TCP] = "shm:tcp"};
    for (enum fabric i = 0; i < PIN_COUNT(names); i++) {
        if (is_one_of(value, names[i])) {
            p->job->fabric = i;
            p->job->fabric_is_preference = false;
            return 0;
        }
    }
    return refuse_word(value, "auto shm shm:verbs shm:tcp", p->err);
}

static int set_stdin(struct parser *p, const char *value)
{
    size_t rank;
    if (is_one_of(value, "all"))
        p->job->stdin_rank = STDIN_ALL;
    else if (is_one_of(value, "none"))
        p->job->stdin_rank = STDIN_NONE;
    else if (scan_number(&value, INT_MAX, &rank) && !*value)
        p->job->stdin_rank = (int)rank;
    else
        return refuse(p->err, "write one rank's number, all or none; for several ranks, write all");
    return 0;
}

static int set_topology(struct parser *p, const char *value)
{
    if (!*value)
        return refuse(p->err,
                      "name an hwloc XML file, or describe a machine: 'pack:2 core:6 pu:1'");
    replace_text(&p->job->topology, value);
    return 0;
}

static int set_busy(struct parser *p, const char *value)
{
    return read_set(value, &p->job->busy, p->err);
}

static const struct option options[] = {
    {{"-n", "-np", "-c"},
     "N",
     FOR_SEGMENT,
     set_ranks,
     .help = "ranks; else the slots, else 1 (mpirun: as usual)"},
    {{"--cpus-per-rank"},
     "N",
     FOR_SEGMENT,
     set_cores_per_rank,
     .help = "cores a rank; else OMP_NUM_THREADS, else 1"},
    {{"--gpus-per-rank"},
     "N",
     FOR_SEGMENT,
     set_gpus,
     .help = "claim the nearest free GPUs for each rank"},
    {{"--all-gpus-visible"},
     .flag = JOB_FLAG(all_gpus_visible),
     .help = "show each rank all of the job's GPUs on its host"},
    {{"--mem-per-rank"},
     "SIZE",
     FOR_JOB,
     set_mem_per_rank,
     .help = "claim memory for each rank, as in 512M or 4G"},
    {{"-H", "-host", "-hosts"},
     "LIST",
     FOR_HOSTS,
     add_hosts,
     .help = "hosts and their slots, as in a,b:4,n[01-04]"},
    {{"-hostlist", "-machines", "-machinelist", "-hosts-group"},
     "LIST",
     FOR_HOSTS,
     .set = add_hosts},
    {{"-machine"}, "FILE|LIST", FOR_HOSTS, .set = add_hosts_or_file},
    {{"-f", "-hostfile", "-machinefile"},
     "FILE",
     FOR_HOSTS,
     set_hostfile,
     .help = "a host a line: a, a:4 or a slots=4"},
    {{"-ppn", "-N", "-npernode", "-perhost", "-grr"},
     "N",
     FOR_LEADING,
     set_ranks_per_host,
     .help = "consecutive ranks on each host"},
    {{"--pick-hosts"},
     .flag = JOB_FLAG(pick_hosts),
     .help = "use the fewest hosts whose free cores hold the job"},
    {{"--map-by"},
     "POLICY",
     FOR_LEADING,
     set_mapping,
     .help = "core, socket, numa, node, ppr:N:OBJECT; with :PE=N"},
    {{"--bind-to"},
     "POLICY",
     FOR_LEADING,
     set_binding,
     .help = "core, hwthread, socket, numa, user:CPUS or none"},
    {{"--exclude-cpus"}, "LIST", FOR_JOB, set_excluded, .help = "leave these CPUs' cores out"},
    {{"--ignore-inherited-mask"},
     .flag = JOB_FLAG(ignore_inherited_mask),
     .help = "use the whole cpuset, whatever narrowed the mask"},
    {{"--oversubscribe"},
     .set = set_crowding,
     .preset = "yes",
     .help = "more ranks than cores: do not warn"},
    {{"--nooversubscribe"},
     .set = set_crowding,
     .preset = "no",
     .help = "more ranks than cores: refuse"},
    {{"--no-move"},
     .set = set_move,
     .preset = "no",
     .help = "keep every rank on the cores that it starts on"},
    {{"--detach"},
     "[=FILE]",
     FOR_JOB,
     set_detach_file,
     .flag = JOB_FLAG(detach),
     .help = "queue the job, print its id and return"},
    {{"--name"}, "NAME", FOR_JOB, set_name, .help = "what pinctl calls the job, besides its id"},
    {{"--when-full"},
     "wait|fail|share",
     FOR_JOB,
     set_when_full,
     .help = "what to do when the cores are taken"},
    {{"--wait-timeout"},
     "TIME",
     FOR_JOB,
     set_wait_timeout,
     .help = "stop waiting for cores after 90, 1h30m or 1:30:00"},
    {{"--timeout"}, "TIME", FOR_JOB, set_timeout, .help = "end the job after running this long"},
    {{"--report-state-on-timeout"},
     .scope = FOR_JOB,
     .flag = JOB_FLAG(stacks_at_timeout),
     .help = "show the stacks then, even if it is no MPI job"},
    {{"--get-stack-traces"},
     .scope = FOR_JOB,
     .flag = JOB_FLAG(get_stack_traces),
     .help = "show the stack of a rank that crashes"},
    {{"--kill-after"},
     "TIME",
     FOR_JOB,
     set_kill_after,
     .help = "from SIGINT or SIGTERM to SIGKILL; 30s"},
    {{"--mem-limit"},
     "SIZE",
     FOR_JOB,
     set_mem_limit,
     .help = "the most memory a rank may hold, as in 512M or 4G"},
    {{"-wdir", "-wd"}, "DIR", FOR_SEGMENT, set_directory, .help = "the ranks' working directory"},
    {{"-path"}, "DIRS", FOR_SEGMENT, set_path, .help = "look for the program here before PATH"},
    {{"-configfile", "--app", "-config"},
     "FILE",
     .special = READS_SEGMENTS,
     .help = "read the segments from a file, one a line"},
    {{"--stdin", "-s"},
     "RANK|all|none",
     FOR_JOB,
     set_stdin,
     .help = "who reads standard input; rank 0"},
    {{"--pty"}, "[=RANK]", FOR_JOB, set_pty, .help = "give this terminal to one rank; rank 0"},
    {{"--tool"},
     "RANKS:COMMAND",
     FOR_JOB,
     set_tool,
     .help = "run these ranks under a tool, as in '3:gdb --args'"},
    {{"--line-buffered"},
     .flag = JOB_FLAG(output.line_buffered),
     .help = "show lines at once, also in a file or pipe"},
    {{"--no-wireup"},
     .flag = JOB_FLAG(no_wireup),
     .early = true,
     .special = DROPS_DEFAULTS,
     .help = "the program is a launcher: offer no PMI or PMIx"},
    {{"--no-tuning"},
     .flag = JOB_FLAG(no_tuning),
     .help = "set no variable that shortens MPI_Init"},
    {{"--fabric"}, "KIND", FOR_JOB, set_fabric, .help = "auto, shm, shm:verbs or shm:tcp"},
    {{"--check-fabric"},
     .flag = JOB_FLAG(check_fabric),
     .help = "test the links between the hosts; run nothing"},
    {{"--report-bindings"},
     .flag = JOB_FLAG(report_bindings),
     .help = "print each rank's pid, host and CPUs on stderr"},
    {{"--report"},
     "[=FILE]",
     FOR_JOB,
     set_report_file,
     .flag = JOB_FLAG(report),
     .help = "what each rank used: a table, or JSON in FILE"},
    {{"--do-not-launch", "-show"}, .flag = JOB_FLAG(dry_run)},
    {{"--dry-run"}, .flag = JOB_FLAG(dry_run), .help = "show the placement; claim and run nothing"},
    {{"--json"}, .flag = JOB_FLAG(json), .help = "with --dry-run: print JSON"},
    {{"--topology"},
     "XML|SYNTHETIC",
     FOR_JOB,
     set_topology,
     .help = "with --dry-run: every host is this machine"},
    {{"--busy"}, "LIST", FOR_JOB, set_busy, .help = "with --topology: these CPUs are claimed"},
    {{"-h", "--help"}, .special = SHOWS_HELP, .help = "print this help"},
    {{"-V", "--version", "-info"}, .special = SHOWS_VERSION, .help = "print the version"},
    {.names = {NULL}},
};

static const struct variable variables[] = {
    {{"PIN_WHEN_FULL"}, set_when_full, .scope = FOR_JOB},
    {{"PIN_MOVE"}, set_move, .scope = FOR_JOB},
    {{"PIN_TUNING"}, set_tuning, .scope = FOR_JOB},
    {{"PIN_RSH"}, set_remote_shell, .scope = FOR_JOB},
    {{"PIN_CONNECT_TIMEOUT"}, set_connect_timeout, .scope = FOR_JOB},
    {{"PIN_LINK_TIMEOUT"}, set_link_timeout, .scope = FOR_JOB},
    {{"PIN_SSH_REUSE"}, set_ssh_reuse, .scope = FOR_JOB},
    {{"PIN_FANOUT"}, set_fanout, .scope = FOR_JOB},
    {.names = {NULL}},
};

const struct dialect dialect_pin = {"Options", options, variables};
