/* The options of --sweep and --autotune, and those that conflict with them. */
#include <string.h>

#include "launcher/cli/dialect.h"
#include "launcher/job/task.h"

enum { ROUNDS = 5, MIN_ROUNDS = 3, MAX_ROUNDS = 1000 };

static int set_values(struct parser *p, const char *value)
{
    if (p->job->sweep.values)
        return refuse(p->err,
                      "a sweep has one list of values; write each combination on a line of a file");
    replace_text(&p->job->sweep.values, value);
    return 0;
}

static int set_jobs(struct parser *p, const char *value)
{
    return read_count(value, JOB_MAX_RANKS, &p->job->sweep.jobs, p->err);
}

static int set_task_timeout(struct parser *p, const char *value)
{
    return read_duration(value, &p->job->sweep.timeout, p->err);
}

static int set_log(struct parser *p, const char *value)
{
    replace_text(&p->job->sweep.log, value);
    return *value ? 0 : refuse(p->err, "name a file");
}

static int set_task_output(struct parser *p, const char *value)
{
    p->names_task_files = p->job->output.merge_stderr = true;
    return set_file_pattern(p, &p->job->output.files[0], value);
}

static int set_rounds(struct parser *p, const char *value)
{
    size_t *rounds = &p->job->autotune_rounds;
    *rounds = ROUNDS;
    if (value && (read_count(value, MAX_ROUNDS, rounds, p->err) < 0 || *rounds < MIN_ROUNDS))
        return refuse(p->err, "give a number of rounds from %d to %d", MIN_ROUNDS, MAX_ROUNDS);
    return 0;
}

static const struct option options[] = {
    {{"--sweep"},
     "A..B|@FILE",
     FOR_JOB,
     set_values,
     .help = "run a task for each value, which replaces {}"},
    {{"--jobs"}, "N", FOR_JOB, set_jobs, .help = "at most so many tasks at a time"},
    {{"--task-timeout"},
     "TIME",
     FOR_JOB,
     set_task_timeout,
     .help = "end a task after running this long"},
    {{"--task-output"},
     "PATTERN",
     FOR_JOB,
     set_task_output,
     .help = "a file for each task's output, as in out/{}.txt"},
    {{"--fail-fast"},
     .flag = JOB_FLAG(sweep.fail_fast),
     .help = "start no task after one has failed"},
    {{"--log"}, "FILE", FOR_JOB, set_log, .help = "record each task as it ends"},
    {{"--resume"},
     .flag = JOB_FLAG(sweep.resume),
     .help = "run only what has not succeeded in that log"},
    {{"--autotune"},
     "[=ROUNDS]",
     FOR_JOB,
     set_rounds,
     .help = "time each placement, and print the best one's flags"},
    {.names = {NULL}},
};

const struct dialect dialect_sweep = {"Sweeps and trials", options,
                                      (const struct variable[]){{.names = {NULL}}}};

struct conflict {
    bool applies;
    const char *text;
};

static int refuse_first(const char *context, const struct conflict conflicts[], size_t count,
                        struct pin_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (conflicts[i].applies)
            return refuse(err, "%s%s", conflicts[i].text, context);
    }
    return 0;
}

static int check_without_sweep(const struct parser *p)
{
    const struct sweep_rules *rules = &p->job->sweep;
    const struct conflict conflicts[] = {
        {rules->jobs > 0, "--jobs"},
        {rules->timeout > 0, "--task-timeout"},
        {p->names_task_files, "--task-output"},
        {rules->fail_fast, "--fail-fast"},
        {rules->log, "--log"},
        {rules->resume, "--resume"},
    };
    return refuse_first(" only works with --sweep; add that", conflicts, PIN_COUNT(conflicts),
                        p->err);
}

static bool is_one_file_for_all(const char *pattern)
{
    return pattern && !task_is_named_in(pattern) && !strcasestr(pattern, "%r") &&
           strcmp(pattern, "/dev/null") != 0;
}

static bool distributes_ranks(const struct job *job)
{
    bool distributes = job->nlocations > 0;
    for (size_t i = 0; i < job->nsegments; i++)
        distributes |= job->segments[i].hosts.count > 0 || job->segments[i].distribution.quota > 0;
    return distributes;
}

static int check_sweep(const struct job *job, struct pin_error *err)
{
    const struct conflict conflicts[] = {
        {job->sweep.resume && !job->sweep.log,
         "--resume needs to know what has been run; add --log FILE"},
        {job->check_fabric || job->autotune_rounds,
         "--sweep goes with neither --autotune nor --check-fabric; run one after the other"},
        {job->report, "--report is about one job's ranks; for a sweep's tasks, use --log FILE"},
        {job->pick_hosts, "a sweep uses whichever hosts have room; drop --pick-hosts"},
        {job->stdin_rank != 0 && job->stdin_rank != STDIN_NONE,
         "a sweep's tasks have no input; drop --stdin, and pass a file's name as the value"},
        {distributes_ranks(job),
         "all ranks of a task run on one host, whichever has room; use -n in place of -ppn, ppr, a "
         "rank file or a segment's own hosts, and limit a host as in -hosts a:4"},
        {is_one_file_for_all(job->output.files[0]) || is_one_file_for_all(job->output.files[1]),
         "all tasks would overwrite one output file; put {} or {#} into its name"},
    };
    return refuse_first("", conflicts, PIN_COUNT(conflicts), err);
}

static int check_autotune(const struct parser *p)
{
    const struct job *job = p->job;
    const struct segment *segment = job->segments;
    const struct pin_group *group = &segment->group;
    const struct conflict conflicts[] = {
        {job->dry_run || job->check_fabric || job->report,
         "drop --dry-run, --check-fabric and --report"},
        {job->nsegments > 1, "give one program"},
        {job->floating || job->nlocations > 0 || group->nnamed > 0 || group->fills ||
             group->pool.numbers || group->order != PIN_ORDER_BALANCED ||
             group->unit != PIN_UNIT_CORE || segment->distribution.quota > 0,
         "drop the options and variables that map or bind ranks, such as --map-by, --bind-to and "
         "-ppn"},
        {job->hosts.count > 1 || !host_is_here(job->hosts.items[0]),
         "run it on the host in question, with -hosts localhost"},
        {group->nranks == 0 && (job->entries.count > 1 || job->entries.entries->slots > 0 ||
                                job->entries.rank_per_core),
         "give -n"},
        {job->when_full == PIN_WHEN_FULL_SHARE, "drop --when-full share"},
    };
    return refuse_first(
        ": --autotune runs one program under placements of its own, on free cores of this host",
        conflicts, PIN_COUNT(conflicts), p->err);
}

static void apply_sweep_defaults(struct job *job)
{
    job->sweep.task_is_job = job->nsegments > 1 || job->segments->group.nranks > 0 ||
                             job->mem_limit > 0 || job->mem_per_rank > 0 || job->torch ||
                             job->tools.count > 0;
    job->no_wireup |= !job->sweep.task_is_job;
    job->stdin_rank = STDIN_NONE;
    for (size_t i = 0; i < job->nsegments; i++) {
        job->segments[i].group.nranks = MAX(job->segments[i].group.nranks, 1);
        job->segments[i].divides_batch_cpus = false; /* or one task would get them all */
    }
}

int sweep_options_check(struct parser *p)
{
    struct job *job = p->job;
    if (!job->sweep.values && check_without_sweep(p) < 0)
        return -1;
    if (!job->sweep.values)
        return job->autotune_rounds ? check_autotune(p) : 0;
    if (check_sweep(job, p->err) < 0)
        return -1;
    apply_sweep_defaults(job);
    return 0;
}
