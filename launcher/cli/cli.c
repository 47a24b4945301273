#include "launcher/cli/cli.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/batch/batch.h"
#include "launcher/cli/dialect.h"
#include "launcher/cli/hosts.h"
#include "launcher/cli/library.h"
#include "launcher/cli/variables.h"

enum { CONNECT_TIMEOUT = 30 * 1000, LINK_TIMEOUT = 600 * 1000, SSH_REUSE = 60 * 1000, FANOUT = 32 };
enum { KILL_AFTER = 30 * 1000, SHARE_AFTER = 10 * 1000 };

static void inherit(struct parser *p, char **envp)
{
    struct strings *env = &p->layers[LAYER_INHERITED];
    for (; *envp; envp++) {
        if (strchr(*envp, '='))
            strings_add(env, *envp);
    }
    p->in_rank = *(env_get(env, "PIN_JOB") ?: "");
}

static int apply_everywhere(struct parser *p, const struct command *command, unsigned scopes,
                            bool early)
{
    if (command_apply(&command->common, scopes, early, p) < 0)
        return -1;
    for (size_t i = 0; i < command->nsegments; i++) {
        if (command_apply(&command->segments[i].options, scopes, early, p) < 0)
            return -1;
    }
    return 0;
}

/* A variable about the whole job counts in whichever segment it was set. */
static int read_job(struct parser *p, const struct command *command)
{
    if (apply_everywhere(p, command, ~0U, true) < 0)
        return -1;
    mca_load_files(p);
    if (variables_apply(p, FOR_JOB) < 0)
        return -1;
    return apply_everywhere(p, command, SCOPE(FOR_JOB), false);
}

/* Applies what every segment gets: the common options, and the first segment's leading ones. */
static int apply_shared(struct parser *p, const struct command *command, bool early)
{
    p->segment_only = false;
    if (command_apply(&command->common, SCOPE(FOR_SEGMENT) | SCOPE(FOR_LEADING), early, p) < 0)
        return -1;
    return command_apply(&command->segments[0].options, SCOPE(FOR_LEADING), early, p);
}

/* The first segment's leading options come again, so that of two that overlap the last wins. */
static int apply_own(struct parser *p, const struct command *command, size_t index, bool early)
{
    p->segment_only = index > 0;
    return command_apply(&command->segments[index].options, SCOPE(FOR_SEGMENT) | SCOPE(FOR_LEADING),
                         early, p);
}

static int define_variables(struct parser *p, const struct command *command, size_t index)
{
    strings_clear(&p->layers[LAYER_ENV]);
    strings_clear(&p->layers[LAYER_MCA]);
    strings_clear(&p->shared_env);
    if (apply_shared(p, command, true) < 0)
        return -1;
    for (size_t i = 0; i < p->layers[LAYER_ENV].count; i++)
        strings_add(&p->shared_env, p->layers[LAYER_ENV].items[i]);
    return apply_own(p, command, index, true);
}

/* These variables are other programs', so a value that makes no sense is theirs to report. Of
 * nested thread counts such as "4,2", the outer one counts. */
static size_t leading_count(const char *text)
{
    size_t count;
    text = text ? text + strspn(text, " \t") : "";
    return scan_number(&text, PIN_MAX_CPUS, &count) && strchr(", \t\r", *text) ? count : 0;
}

static struct hints read_hints(const struct parser *p, const struct segment *segment)
{
    const char *omp = env_get(&segment->settings, "OMP_NUM_THREADS")
                          ?: env_get(&segment->inherited, "OMP_NUM_THREADS");
    const char *batch = batch_cpus_per_rank(&p->layers[LAYER_INHERITED]);
    return (struct hints){leading_count(omp), p->in_rank ? 0 : leading_count(batch)};
}

static int read_segment(struct parser *p, struct command *command, size_t index)
{
    struct segment *segment = p->segment = &p->job->segments[index];
    affinity_clear(&p->affinity);
    p->env_list = NULL;
    strings_clear(&p->env_excluded);
    if (p->exec_agent && command->segments[index].argv.count)
        segment->argv = split_words(p->exec_agent);
    strings_add_all(&segment->argv, command->segments[index].argv);
    command->segments[index].argv = (struct strings){0};
    if (define_variables(p, command, index) < 0 || variables_apply(p, FOR_SEGMENT) < 0 ||
        apply_shared(p, command, false) < 0 || apply_own(p, command, index, false) < 0)
        return -1;
    if (!segment->argv.count && !p->job->check_fabric)
        return refuse(p->err,
                      "no program to run%s; write: %.40s [OPTIONS] PROGRAM [ARGS], or see --help",
                      index ? " after the last ':'" : "", p->name);
    if (p->affinity.rank_by_host)
        segment->distribution.order = DIST_BY_HOST;
    environment_fill(p);
    return affinity_resolve(&p->affinity, read_hints(p, segment), p->job, segment, p->err);
}

static int read_segments(struct parser *p, struct command *command)
{
    struct job *job = p->job;
    size_t floating = 0;
    job->segments = xcalloc(command->nsegments, sizeof *job->segments);
    job->nsegments = command->nsegments;
    for (size_t i = 0; i < job->nsegments; i++) {
        if (read_segment(p, command, i) < 0 ||
            job_count_segment(&job->bytes, &job->segments[i], p->err) < 0)
            return -1;
        floating += affinity_is_off(&p->affinity);
    }
    job->floating = floating > 0;
    if (floating && floating < job->nsegments)
        strings_add(&job->warnings,
                    "pinning is off for some segments, so it is off for the whole job");
    return 0;
}

/* Whatever else the line says, one rank on each of its hosts, with no program. */
static void reduce_to_fabric_check(struct job *job)
{
    struct segment *first = &job->segments[0];
    struct segment kept = {
        .inherited = first->inherited, .settings = first->settings, .distribution.quota = 1};
    struct job dropped = {.segments = job->segments,
                          .nsegments = job->nsegments,
                          .entries = job->entries,
                          .locations = job->locations,
                          .nlocations = job->nlocations};
    first->inherited = first->settings = (struct strings){0};
    job_clear(&dropped);
    job->segments = xcalloc(1, sizeof kept);
    job->segments[0] = kept;
    job->nsegments = 1;
    job->floating = true; /* a full node can be checked too */
    job->locations = NULL;
    job->nlocations = 0;
    job->entries = (struct host_list){0};
    for (size_t i = 0; i < job->hosts.count; i++)
        host_list_append(&job->entries, (struct host_entry){.host = i});
}

/* Hydra binds no rank, and Open MPI binds to cores only up to two ranks. */
static void note_narrowed_ranks(const struct parser *p)
{
    struct job *job = p->job;
    size_t nranks = 0;
    for (size_t i = 0; i < job->nsegments; i++)
        nranks += job->segments[i].group.nranks;
    if (job->nlocations > 0 || (p->files_of == OPEN_MPI && nranks <= 2))
        return;
    for (struct segment *it = job->segments; it < job->segments + job->nsegments; it++) {
        bool is_default = it->group.width_is_guess && it->group.width == 0 &&
                          it->group.order == PIN_ORDER_BALANCED;
        it->width_unasked |= is_default && !(job->batch_cpus && it->divides_batch_cpus);
    }
}

static int finish_job(struct parser *p)
{
    struct job *job = p->job;
    if (!job->dry_run && (job->json || job->topology))
        return refuse(p->err, "%s only works with --dry-run; add that",
                      job->json ? "--json" : "--topology");
    if (job->busy && !job->topology)
        return refuse(p->err, "--busy describes a pretend machine; add --dry-run and --topology");
    /* Other launchers never wait for cores, so their scripts must not wait for ever either. */
    if (p->is_link && job->when_full == PIN_WHEN_FULL_DEFAULT && job->wait_timeout == NO_LIMIT)
        job->share_after = SHARE_AFTER;
    if ((job->is_link = p->is_link))
        note_narrowed_ranks(p);
    job->output.as_mpirun = p->as_mpirun || strcmp(p->name, "mpiexec") == 0;
    if (p->timestamps) {
        char *label = xformat("%%T%s", job->output.label ?: "<%s>:");
        free(job->output.label);
        job->output.label = label;
    }
    if (remote_resolve(p) < 0 || debugging_resolve(p) < 0)
        return -1;
    if (job->check_fabric)
        reduce_to_fabric_check(job);
    return sweep_options_check(p);
}

static void parser_clear(struct parser *p)
{
    for (enum layer layer = 0; layer < LAYERS; layer++)
        strings_clear(&p->layers[layer]);
    strings_clear(&p->shared_env);
    installation_clear(&p->mpi);
    affinity_clear(&p->affinity);
    host_names_clear(&p->known);
    strings_clear(&p->env_excluded);
    strings_clear(&p->genv_excluded);
    strings_clear(&p->gtools);
    free(p->exec_agent);
    free(p->default_hosts.file);
    free(p->default_hosts.list);
    free(p->rankfile);
    remote_clear(&p->remote);
}

static int parse(struct parser *p, struct command *command, char *const words[])
{
    int result = command_read(command, p, words);
    if (result != 0)
        return result;
    p->is_sweep = command_has(command, "--sweep");
    library_find(p, command);
    if (command_add_defaults(command, p, words) < 0)
        return -1;
    p->defaults_file = command->defaults;
    replace_text(&p->job->bare_option, command_bare_option(command));
    if (read_job(p, command) < 0 || read_segments(p, command) < 0 || hosts_resolve(p, command) < 0)
        return -1;
    return finish_job(p);
}

int cli_parse(struct job *job, int argc, char **argv, char **envp, struct pin_error *err)
{
    struct parser p = {.job = job, .err = err, .name = argc > 0 ? basename(argv[0]) : "pinrun"};
    struct command command;
    *job = (struct job){.share_after = NO_LIMIT,
                        .wait_timeout = NO_LIMIT,
                        .timeout = NO_LIMIT,
                        .kill_after = KILL_AFTER,
                        .connect_timeout = CONNECT_TIMEOUT,
                        .link_timeout = LINK_TIMEOUT,
                        .ssh_reuse = SSH_REUSE,
                        .fanout = FANOUT};
    p.is_link = is_one_of(p.name, "mpirun mpiexec mpiexec.hydra mpirun_rsh oshrun");
    p.as_mpirun = is_one_of(p.name, "mpirun oshrun");
    inherit(&p, envp);
    int result = parse(&p, &command, argv + (argc > 0));
    if (result < 0)
        pin_make_printable(err->text);
    command_clear(&command);
    parser_clear(&p);
    return result;
}
