/* The job description: what every dialect ends in. Nothing after the parser knows which was
 * typed. Durations are milliseconds; the job owns everything that it points to. */
#pragma once

#include "launcher/util/alloc.h"
#include "libpin/client/proto.h"
#include "libpin/place/request.h"

enum { NO_LIMIT = -1 };
enum { STDIN_NONE = -1, STDIN_ALL = -2 };
enum { JOB_MAX_RANKS = 1 << 20, JOB_MAX_HOSTS = 1 << 16, JOB_MAX_SEGMENTS = 1 << 14 };
enum { JOB_MAX_BYTES = 256 << 20 };

/* Times that come over the link are below this, so that sums of them fit. It is the year 2248. */
#define JOB_MAX_TIME ((int64_t)1 << 43)

enum memory_policy { MEMORY_NEAR, MEMORY_BIND, MEMORY_INTERLEAVE };
enum fabric { FABRIC_AUTO, FABRIC_SHM, FABRIC_VERBS, FABRIC_TCP };

/* How agents are started on other hosts. */
enum starter {
    START_DEFAULT, /* through the batch system if there is one, else the remote shell */
    START_SHELL,
    START_HERE, /* on this host, whatever the hosts are called */
};

struct host_entry {
    size_t host;      /* in job->hosts */
    size_t slots;     /* 0 if no count was given */
    size_t max_slots; /* 0 for no limit */
};

struct host_list {
    struct host_entry *entries;
    size_t count;
    bool rank_per_core; /* what an entry without a count means if the ranks have none either */
};

enum dist_order {
    DIST_FILLING,     /* all of an entry's slots before the next */
    DIST_BY_HOST,     /* one rank to each host in turn */
    DIST_ONE_BY_ENTRY /* one rank an entry, whatever its slots */
};

/* How ranks are distributed to hosts. */
struct dist_rule {
    enum dist_order order;
    size_t quota; /* in place of its slots, a host takes this many for each object of `per` */
    enum pin_level per;
};

/* Where a rank file puts one rank. */
struct location {
    size_t host; /* in job->hosts */
    struct pin_named cpus;
};

/* The CPUs of each slot that a batch job has on one host. */
struct slot_widths {
    size_t *widths;
    size_t count;
};

struct segment {
    struct strings argv;
    char *directory;          /* NULL: pinrun's own */
    char *path;               /* searched before PATH, or NULL */
    struct strings inherited; /* what it gets of pinrun's environment */
    struct strings settings;  /* variables from the command line, which override those */
    struct pin_group group;   /* how its ranks are placed; nranks is 0 if no count was given */
    bool width_unasked;       /* it got one core where its dialect would have given it more */
    bool is_per_task;         /* for agents: a sweep's value chooses its program */
    bool shares_named;        /* group.named is the job's list: go on where the last one stopped */
    bool divides_batch_cpus;  /* a host's ranks are as wide as job->batch_cpus lets them be */
    bool takes_slot_widths;   /* or each as wide as its slot in job->slot_widths */
    struct host_list hosts;   /* empty: the job's */
    struct dist_rule distribution;
};

/* What is done to the ranks' output. launcher/head/redirect.h explains the patterns. */
struct output_rules {
    bool line_buffered; /* give ranks a pty */
    bool as_mpirun;     /* pinrun has a name that Open MPI's launcher has too */
    bool merge_stderr;
    char *label;     /* a pattern to start each line with, or NULL */
    char *files[2];  /* patterns that name the files for stdout and stderr, or NULL */
    bool files_copy; /* what goes into a file shows on pinrun's own stream too */
};

/* Which rank gets pinrun's terminal. */
struct pty_rule {
    enum { PTY_NEVER, PTY_IN_FOREGROUND, PTY_ALWAYS } when;
    int rank;
};

/* The job is run once for each value. launcher/job/task.h says where the value goes. */
struct sweep_rules {
    char *values;    /* "A..B" or "@FILE"; NULL unless the job is a sweep */
    size_t jobs;     /* the most tasks at a time, or 0 */
    int64_t timeout; /* for each task, or 0 */
    char *log;       /* or NULL */
    bool resume;
    bool fail_fast;
    bool task_is_job; /* a task needs a head and an agent of its own, not just a process */
};

/* Ways in which a rank can fail and leave the others running. The job still fails at its end; but
 * not for a status where that alone is tolerated, as under Open MPI. */
struct tolerance {
    bool status;      /* other than 0 */
    bool signal;      /* that killed it */
    bool no_finalize; /* it leaves MPI without MPI_Finalize, which is then no failure */
};

/* settings.c says where each plain field goes. */
struct job { /* NOLINT(clang-analyzer-optin.performance.Padding): there are few of them */
    struct segment *segments;
    size_t nsegments;
    struct strings hosts;       /* each name once; this host's if none was given */
    struct host_list entries;   /* for the segments that have none of their own */
    struct location *locations; /* by rank; if there are any, they alone choose hosts and CPUs */
    size_t nlocations;
    size_t bytes;       /* that the segments and locations take, roughly */
    size_t *batch_cpus; /* what the batch job holds on each of `hosts` (0: unknown), or NULL */
    struct slot_widths *slot_widths; /* for each of `hosts`, or NULL if all slots are alike */
    size_t universe;                 /* MPI_UNIVERSE_SIZE; 0 to work it out */
    bool is_link;                    /* pinrun was called by another launcher's name */
    bool pick_hosts;
    bool check_fabric; /* there is one segment, with no program and a rank a host */
    bool runs_pinrun;  /* the program is this pinrun, which is not sought and needs no fabric */

    enum pin_when_full when_full;
    int64_t share_after; /* stop waiting and share, or NO_LIMIT */
    int64_t wait_timeout;
    int64_t timeout;
    int64_t kill_after;
    struct tolerance tolerates;
    uint64_t mem_limit;    /* bytes a rank, or 0 */
    uint64_t mem_per_rank; /* bytes to claim, or 0 */

    enum pin_crowding crowding;
    bool floating;
    bool no_move;
    bool ignore_inherited_mask;
    hwloc_bitmap_t excluded; /* or NULL */
    enum memory_policy memory_policy;
    hwloc_bitmap_t memory_nodes; /* NULL: the domain's */

    bool torch;            /* the ranks get torchrun's variables */
    bool all_gpus_visible; /* each rank sees all that the job has on its host */
    char *bare_option; /* such as --pty, whose value may have been taken for the program; or NULL */
    bool no_wireup;
    bool pmi_port; /* PMI goes over a port, and not over an inherited socket */
    bool no_tuning;
    bool fabric_is_preference; /* warn instead of failing where it cannot be had */
    enum fabric fabric;
    char *interface;             /* for the library's TCP traffic, or NULL */
    struct strings remote_shell; /* program and arguments; empty for ssh */
    enum starter starter;
    int64_t connect_timeout; /* for a host to greet */
    int64_t link_timeout;    /* for it to be silent after that */
    int64_t ssh_reuse;       /* for an ssh connection to await the next launch */
    size_t fanout;           /* the most agents that one process starts */

    struct output_rules output;
    int stdin_rank;
    bool get_stack_traces;  /* of ranks that crash */
    bool stacks_at_timeout; /* even if it is no MPI job */
    struct pty_rule pty;
    struct strings tools; /* as tools.h has them */
    size_t tool_ranks;    /* that the job needs, to have each that --tool names */
    bool report_bindings;
    bool report;
    char *report_file; /* with `report`: for JSON, in place of the table; or NULL */
    char *pid_file;    /* where to write pinrun's process id, or NULL */

    bool is_outermost;         /* the user started it: it is in the history, and pinctl steers it */
    struct recorder *recorder; /* the head's, if it is; not owned */

    char *name; /* or NULL */
    bool detach;
    char *detach_file;         /* for its output, or NULL */
    struct detached *detached; /* not owned; NULL unless this process has detached */
    struct steering *steering; /* the head's, if it is recorded; not owned */

    struct sweep_rules sweep;
    size_t autotune_rounds; /* 0 unless placements are to be tried */

    bool dry_run;
    bool json;
    char *topology;      /* with dry_run: every host is like this one, or NULL */
    hwloc_bitmap_t busy; /* with topology, or NULL */

    struct strings warnings; /* about the command line, for the user */
};

/* Frees what the job owns, and zeroes it. */
void job_clear(struct job *job);

/* What it has to wait for, in a message: "cores", or "cores and memory". */
const char *job_awaits(const struct job *job);

/* The copy owns a set of its own. */
struct pin_named named_copy(const struct pin_named *named);

/* A short line can ask for many copies of a large environment, or of a set with a high CPU number.
 * These add what one takes to *bytes, and refuse a sum above JOB_MAX_BYTES. */
int job_count_set(size_t *bytes, hwloc_const_bitmap_t set, struct pin_error *err); /* or NULL */
int job_count_group(size_t *bytes, const struct pin_group *group, struct pin_error *err);
int job_count_segment(size_t *bytes, const struct segment *segment, struct pin_error *err);

bool job_needs_gpus(const struct job *job);

static inline bool job_shows_stacks_at_timeout(const struct job *job, bool is_mpi)
{
    return is_mpi || job->stacks_at_timeout || job->get_stack_traces;
}
