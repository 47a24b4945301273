#include "pinctl/display/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "pinctl/display/screen.h"

const struct core_state_info core_states[CORE_STATES] = {
    [CORE_FREE] = {"free", '.', "free", NULL},
    [CORE_CLAIMED] = {"claimed", '#', "claimed", NULL},
    [CORE_RESERVED] = {"reserved", 'r', "reserved", "7"},
    [CORE_FOREIGN] = {"foreign", '!', "foreign load", "1;37;41"},
    [CORE_DRAINED] = {"drained", '-', "drained", STYLE_QUIET},
    [CORE_OFFLINE] = {"offline", 'x', "offline", STYLE_QUIET},
    [CORE_UNKNOWN] = {"other", '?', "see --json", NULL},
};

size_t snapshot_find_job(const struct snapshot *snapshot, const char *id)
{
    json_object *index = pin_get(snapshot->job_indexes, id);
    return index ? (size_t)json_object_get_int64(index) : snapshot->njobs;
}

/* Backwards, so that of two jobs with one id the first is found. NULL if memory ran out. */
static json_object *index_jobs(const struct snapshot *snapshot)
{
    json_object *indexes = json_object_new_object();
    for (size_t i = snapshot->njobs; i-- > 0;) {
        json_object *job = pin_get_item(snapshot->status, "jobs", i);
        pin_json_put(&indexes, pin_get_text(job, "job", NULL), pin_json_int(i));
    }
    return indexes;
}

struct job_label job_label(size_t index)
{
    /* Red is kept for foreign load. */
    static const char *const styles[] = {"30;42", "30;46", "30;43", "37;44", "37;45"};
    struct job_label label = {.style = styles[index % PIN_COUNT(styles)]};
    for (size_t rest = index + 1; rest; rest = (rest - 1) / 26) {
        memmove(label.text + 1, label.text, sizeof label.text - 2);
        label.text[0] = (char)('A' + (rest - 1) % 26);
    }
    return label;
}

void core_add_cpus(hwloc_bitmap_t cpus, json_object *core, struct pin_error *err)
{
    hwloc_bitmap_t own = pin_get_set(core, "cpus", err);
    if (own && pin_set_add(cpus, own) < 0)
        pin_fail_memory(err);
    hwloc_bitmap_free(own);
}

const char *core_job_id(json_object *core, size_t index)
{
    const char *id = json_object_get_string(pin_get_item(core, "jobs", index));
    return id ? id : "";
}

/* Whether the job has passed this core on to a job launched inside it. */
static bool passed_on(const struct snapshot *snapshot, json_object *core, const char *id)
{
    for (size_t i = 0; i < pin_get_length(core, "jobs", NULL); i++) {
        json_object *job = pin_get_item(snapshot->status, "jobs",
                                        snapshot_find_job(snapshot, core_job_id(core, i)));
        if (strcmp(pin_get_text(job, "parent", NULL), id) == 0)
            return true;
    }
    return false;
}

static void add_sign(struct snapshot_core *core, char sign)
{
    if (!strchr(core->mark, sign))
        core->mark[strlen(core->mark)] = sign;
}

static void mark_holders(const struct snapshot *snapshot, struct snapshot_core *core)
{
    for (size_t i = 0; i < pin_get_length(core->json, "jobs", NULL); i++) {
        const char *id = core_job_id(core->json, i);
        size_t job = snapshot_find_job(snapshot, id);
        if (job == snapshot->njobs || passed_on(snapshot, core->json, id))
            continue;
        if (*core->mark) {
            add_sign(core, CORE_SIGN_SHARED);
            return;
        }
        struct job_label label = job_label(job);
        memcpy(core->mark, label.text, sizeof label.text);
        core->style = label.style;
    }
}

static int read_place(json_object *core, const char *key, struct pin_error *err)
{
    return pin_get(core, key) ? (int)pin_get_int(core, key, INT32_MAX, err) : CORE_NO_PLACE;
}

static struct snapshot_core read_core(const struct snapshot *snapshot, size_t index,
                                      struct pin_error *err)
{
    json_object *json = pin_get_item(snapshot->status, "cores", index);
    struct snapshot_core core = {
        .json = json,
        .cpus = pin_get_text(json, "cpus", err),
        .index = (int)index,
        .package = read_place(json, "package", err),
        .numa = read_place(json, "numa", err),
    };
    const char *state = pin_get_text(json, "state", err);
    while (core.state < CORE_UNKNOWN && strcmp(core_states[core.state].name, state) != 0)
        core.state++;
    core.style = core_states[core.state].style;

    mark_holders(snapshot, &core);
    if (core.state != CORE_CLAIMED || !*core.mark)
        add_sign(&core, core_states[core.state].sign);
    if (pin_get_length(json, "foreign", err))
        add_sign(&core, core_states[CORE_FOREIGN].sign);
    if (pin_get_bool(json, "drained", err))
        add_sign(&core, core_states[CORE_DRAINED].sign);
    return core;
}

static int by_place(const void *left, const void *right)
{
    const struct snapshot_core *a = left, *b = right;
    return (a->package - b->package) ?: (a->numa - b->numa) ?: (a->index - b->index);
}

int snapshot_read(struct snapshot *snapshot, json_object *status, struct pin_error *err)
{
    size_t ncores = pin_get_length(status, "cores", err);
    *snapshot = (struct snapshot){.status = status, .njobs = pin_get_length(status, "jobs", err)};
    if (ncores == 0)
        return pin_fail(err, PIN_INVALID, "the daemon's status lists no cores");
    snapshot->cores = calloc(ncores, sizeof *snapshot->cores);
    snapshot->job_indexes = index_jobs(snapshot);
    if (!snapshot->cores || !snapshot->job_indexes)
        return pin_fail_memory(err);
    for (; snapshot->ncores < ncores; snapshot->ncores++) {
        snapshot->cores[snapshot->ncores] = read_core(snapshot, snapshot->ncores, err);
        snapshot->in_state[snapshot->cores[snapshot->ncores].state]++;
    }
    qsort(snapshot->cores, ncores, sizeof *snapshot->cores, by_place);
    return err->code ? -1 : 0;
}

void snapshot_clear(struct snapshot *snapshot)
{
    free(snapshot->cores);
    json_object_put(snapshot->job_indexes);
    *snapshot = (struct snapshot){0};
}
