#include "launcher/agent/setup/part.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/agent/devices/devices.h"
#include "launcher/agent/devices/inventory.h"
#include "launcher/agent/setup/env.h"
#include "launcher/agent/setup/fabric.h"
#include "launcher/agent/setup/savings.h"
#include "launcher/agent/setup/terms.h"
#include "launcher/agent/setup/tool.h"
#include "launcher/agent/setup/torch.h"
#include "launcher/util/exit.h"

/* Returns 0, or why execve() would refuse. */
static int check_file(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return errno == ENOTDIR ? ENOENT : errno;
    if (S_ISDIR(info.st_mode))
        return EISDIR;
    return access(path, X_OK) < 0 ? errno : 0;
}

static char *resolve(const char *directory, const char *folder, const char *name)
{
    if (*name == '/')
        return xstrdup(name);
    if (*folder == '/')
        return xformat("%s/%s", folder, name);
    return xformat("%s/%s%s%s", directory, folder, *folder ? "/" : "", name);
}

/* In -path, PATH and then the working directory, which an empty entry stands for. */
static int find_file(struct program *program)
{
    const struct segment *segment = program->segment;
    const char *name = segment->argv.items[0], *path = env_get(&program->env, "PATH");
    if (!path && !(path = getenv("PATH")))
        path = "/bin:/usr/bin";
    char *folders = strchr(name, '/') ? xstrdup("")
                    : segment->path   ? xformat("%s:%s:", segment->path, path)
                                      : xformat("%s:", path);
    int problem = ENOENT;
    for (char *rest = folders, *folder; problem && *name && (folder = strsep(&rest, ":"));) {
        free(program->file);
        program->file = resolve(segment->directory, folder, name);
        int found = check_file(program->file);
        /* A folder on PATH that may not be searched hides nothing worth naming. */
        if (found != ENOENT && (!rest || access(program->file, F_OK) == 0))
            problem = found;
    }
    free(folders);
    return problem;
}

static const char *cure_for(const char *name, int problem)
{
    if (problem == EISDIR)
        return "name a program";
    bool is_python = strcmp(strrchr(name, '.') ?: "", ".py") == 0;
    return is_python ? "put python before it" : "make it executable with chmod +x";
}

/* Returns 0, or the status with which pinrun is to exit. */
static int locate(struct program *program, struct pin_error *err)
{
    const char *name = program->segment->argv.items[0], *directory = program->segment->directory;
    int problem = find_file(program), of_directory = check_file(directory);
    if (of_directory != EISDIR) {
        pin_fail(err, PIN_INVALID,
                 "cannot use the directory %s: %s; make it there, or choose another with -wdir",
                 directory, strerror(of_directory ?: ENOTDIR));
        return EXIT_LAUNCHER;
    }
    if (problem == ENOENT) {
        const char *where = strchr(name, '/') ? " in " : " on PATH or in ";
        pin_fail(err, PIN_INVALID,
                 "program '%s' not found%s%s; check its path, and that it is on every host", name,
                 *name == '/' ? "" : where, *name == '/' ? "" : directory);
        return EXIT_NOT_FOUND;
    }
    if (problem) {
        pin_fail(err, PIN_INVALID, "cannot execute '%s': %s; %s", name, strerror(problem),
                 cure_for(name, problem));
        return EXIT_NOT_EXECUTABLE;
    }
    return 0;
}

int part_find_program(struct program *program, const struct uplink *up)
{
    struct pin_error err;
    int status = locate(program, &err);
    if (status)
        uplink_fail(up, FAILURE_OF_HOST, status, "%s", err.text);
    return status ? -1 : 0;
}

bool part_can_run(const struct part *part, const struct uplink *up)
{
    if (part->failure_status)
        uplink_fail(up, FAILURE_OF_HOST, part->failure_status, "%s", part->failure.text);
    return part->failure_status == 0;
}

static int prepare_fabric(struct program *program, const struct job *job, bool alone,
                          const struct uplink *up)
{
    enum fabric fabric = job->fabric;
    if (fabric == FABRIC_SHM && !alone && !job->fabric_is_preference) {
        uplink_fail(up, FAILURE_ON_PURPOSE, EXIT_LAUNCHER,
                    "--fabric shm cannot join ranks on several hosts; use shm:verbs or shm:tcp");
        return -1;
    }
    struct fabric_choice choice = {fabric == FABRIC_SHM && !alone ? FABRIC_AUTO : fabric,
                                   job->fabric_is_preference, job->interface,
                                   fabric != FABRIC_AUTO && inventory_has_gpu("")};
    struct pin_error err;
    int result = fabric_configure(&program->env, &program->config, &choice, &err);
    if (result < 0)
        uplink_fail(up, FAILURE_ON_PURPOSE, EXIT_LAUNCHER, "%s: %s", up->name, err.text);
    else if (result > 0)
        uplink_warn(up, "fabric", "%s", err.text);
    return result;
}

static void locate_program(struct part *part, struct program *program)
{
    const struct job *job = &part->jobspec->job;
    struct pin_error *err = part->failure_status ? NULL : &part->failure;
    int status = locate(program, err);
    if (err && status && job->bare_option && program->segment == job->segments)
        pin_fail(err, PIN_INVALID, "%s; if it is meant as a value, write %s=%s", err->text,
                 job->bare_option, program->segment->argv.items[0]);
    part->failure_status = part->failure_status ?: status;
}

static int prepare_program(struct part *part, struct program *program, bool alone,
                           const struct uplink *up)
{
    const struct job *job = &part->jobspec->job;
    if (job->runs_pinrun) {
        program->file = xformat("/proc/%d/exe", getpid());
        return 0;
    }
    if (!program->segment->is_per_task)
        locate_program(part, program);
    program->config = config_files_read(&program->env, program->file, program->segment->directory);
    return prepare_fabric(program, job, alone, up) < 0 ? -1 : 0;
}

/* So that a missing one is found before the job waits for cores. */
static void locate_tools(struct part *part)
{
    for (size_t i = 0; i < part->nranks && !part->failure_status; i++) {
        struct tool tool;
        if (!part->of_rank[i]->file ||
            !tool_init(&tool, part->of_rank[i], &part->jobspec->job, part->ranks[i]))
            continue;
        part->failure_status = locate(&tool.program, &part->failure);
        tool_clear(&tool);
    }
}

static void describe_devices(struct part *part)
{
    const struct job *job = &part->jobspec->job;
    devices_describe(&part->request, &part->of_rank[0]->env);
    /* A launcher would carry this host's cards to others. */
    part->assigns_cards = !job->no_wireup || pin_request_ngpus(&part->request) > 0;
    for (size_t i = 0; i < job->nsegments; i++) {
        const struct config_files *config = &part->programs[i].config;
        part->assigns_cards &= !config->is_incomplete &&
                               !devices_cards_are_chosen(&config->files) &&
                               !devices_cards_are_chosen(&config->fixed);
    }
    if (!part->assigns_cards)
        part->request.ports.count = 0;
}

/* The head's own agent is outside the batch system's step, whose network its ranks need. */
static void add_step_variables(struct strings *env, json_object *json)
{
    struct strings variables = strings_from_json(json, "variables");
    for (size_t i = 0; i < variables.count; i++)
        env_put(env, variables.items[i]);
    strings_clear(&variables);
}

int part_init(struct part *part, const struct jobspec *jobspec, json_object *json, bool remote,
              const struct uplink *up)
{
    const struct job *job = &jobspec->job;
    struct pin_error err = {0};
    *part = (struct part){.jobspec = jobspec,
                          .programs = xcalloc(job->nsegments, sizeof *part->programs)};
    if (pin_request_from_json(&part->request, pin_get(json, "request"), &err) < 0) {
        uplink_fail(up, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
        return -1;
    }
    part->nranks = pin_request_nranks(&part->request);
    part->ranks = xcalloc(part->nranks, sizeof *part->ranks);
    part->of_rank = xcalloc(part->nranks, sizeof *part->of_rank);
    for (size_t i = 0; i < part->nranks; i++) {
        json_object *rank = pin_get_item(json, "ranks", i);
        size_t segment = (size_t)pin_get_int(rank, "segment", (int64_t)job->nsegments - 1, NULL);
        struct program *program = &part->programs[segment];
        part->ranks[i] = (int)pin_get_int(rank, "rank", JOB_MAX_RANKS, NULL);
        part->of_rank[i] = program;
        if (program->segment)
            continue;
        program->segment = &job->segments[segment];
        program->env = env_of_segment(program->segment, remote);
        add_step_variables(&program->env, json);
        if (prepare_program(part, program, pin_get_bool(json, "alone", NULL), up) < 0)
            return -1;
    }
    locate_tools(part);
    savings_init(part, pin_get_bool(json, "alone", NULL));
    if (part->nranks > 0) {
        describe_devices(part);
        terms_add(part);
        torch_offer_rendezvous(part, pin_get_bool(json, "alone", NULL), up);
    }
    return 0;
}

void part_clear(struct part *part)
{
    for (size_t i = 0; i < part->jobspec->job.nsegments; i++) {
        free(part->programs[i].file);
        strings_clear(&part->programs[i].env);
        config_files_clear(&part->programs[i].config);
    }
    pin_request_clear(&part->request);
    strings_clear(&part->tuning);
    free(part->programs);
    free(part->ranks);
    free(part->of_rank);
}
