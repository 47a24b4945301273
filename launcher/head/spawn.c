#include "launcher/head/spawn.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/job/hostlist.h"
#include "launcher/job/settings.h"

/* Open MPI hands on all of the parent's parameters, among them some that are the parent's alone.
 * As inherited variables, those are dropped like any enclosing launcher's. */
static void add_variables(struct segment *segment, json_object *program)
{
    struct strings env = strings_from_json(program, "env");
    for (size_t i = 0; i < env.count; i++) {
        bool is_parameter = strncmp(env.items[i], "OMPI_MCA_", strlen("OMPI_MCA_")) == 0;
        if (strchr(env.items[i], '='))
            env_put(is_parameter ? &segment->inherited : &segment->settings, env.items[i]);
    }
    strings_clear(&env);
}

static char *find_directory(const char *wanted, const struct segment *parent)
{
    if (*wanted && *wanted != '/' && parent->directory)
        return xformat("%s/%s", parent->directory, wanted);
    return xstrdup_unless_empty(*wanted ? wanted : parent->directory);
}

static int describe_segment(struct segment *segment, json_object *program,
                            const struct segment *parent, struct host_names *known,
                            struct pin_error *err)
{
    json_object *hints = pin_get(program, "hints");
    *segment =
        (struct segment){.argv = strings_from_json(program, "argv"),
                         .directory = find_directory(pin_get_text(hints, "wdir", NULL), parent),
                         .path = xstrdup_unless_empty(pin_get_text(hints, "path", NULL))
                                     ?: xstrdup_unless_empty(parent->path),
                         .inherited = strings_copy(&parent->inherited),
                         .settings = strings_copy(&parent->settings),
                         .group = {.nranks = (size_t)pin_get_int(program, "n", JOB_MAX_RANKS, NULL),
                                   .width = parent->group.width,
                                   .unit = parent->group.unit,
                                   .width_is_guess = parent->group.width_is_guess,
                                   .pool = named_copy(&parent->group.pool)}};
    add_variables(segment, program);
    if (segment->argv.count == 0 || segment->group.nranks == 0)
        return pin_fail(err, PIN_INVALID, "give each program a name, and from 1 to %d processes",
                        JOB_MAX_RANKS);
    const char *hosts = pin_get_text(hints, pin_get(hints, "host") ? "host" : "hosts", NULL);
    const char *file = pin_get_text(hints, "hostfile", NULL);
    if (*hosts)
        return host_list_read(&segment->hosts, known, hosts, err);
    return *file ? host_list_read_file(&segment->hosts, known, file, err) : 0;
}

/* All of them, also those that the first world has left unused. */
static int offer_hosts(struct job *job, const struct job *first, struct host_names *known,
                       struct pin_error *err)
{
    bool has_list = first->entries.count > 0 && !first->pick_hosts;
    for (size_t i = 0; i < (has_list ? first->entries.count : first->hosts.count); i++) {
        struct host_entry entry =
            has_list ? first->entries.entries[i] : (struct host_entry){.host = i};
        if (host_names_add(known, first->hosts.items[entry.host], &entry.host, err) < 0)
            return -1;
        host_list_append(&job->entries, entry);
    }
    job->pick_hosts = known->names.count > 1;
    return 0;
}

int spawn_describe_job(struct job *job, json_object *request, const struct segment *parent,
                       const struct job *first, struct pin_error *err)
{
    /* Its parent holds cores and waits for it, so it must never wait for cores. The first world's
     * time limit ends it too. */
    *job = (struct job){.when_full = PIN_WHEN_FULL_SHARE,
                        .share_after = NO_LIMIT,
                        .timeout = NO_LIMIT,
                        .stdin_rank = STDIN_NONE};
    settings_inherit(job, first);
    if (job->mem_per_rank > 0 && job->wait_timeout == NO_LIMIT) /* memory is never shared */
        job->wait_timeout = 60000;
    size_t count = pin_get_length(request, "programs", NULL);
    if (count == 0 || count > JOB_MAX_SEGMENTS)
        return pin_fail(err, PIN_INVALID, "name from 1 to %d programs", JOB_MAX_SEGMENTS);
    job->segments = xcalloc(count, sizeof *job->segments);
    struct host_names known = {0};
    bool all_have_hosts = true;
    int result = 0;
    while (result == 0 && job->nsegments < count) {
        json_object *program = pin_get_item(request, "programs", job->nsegments);
        struct segment *segment = &job->segments[job->nsegments++];
        result = describe_segment(segment, program, parent, &known, err);
        if (result == 0)
            result = job_count_segment(&job->bytes, segment, err);
        all_have_hosts &= segment->hosts.count > 0;
    }
    if (result == 0 && !all_have_hosts)
        result = offer_hosts(job, first, &known, err);
    job->hosts = strings_copy(&known.names);
    host_names_clear(&known);
    return result;
}
