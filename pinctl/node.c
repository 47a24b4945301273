#include "pinctl/node.h"

#include <stdlib.h>
#include <string.h>

#include "pinctl/screen.h"

const struct node_look node_looks[NODE_STATES] = {
    [NODE_FREE] = {"free", '.', "free", NULL},
    [NODE_CLAIMED] = {"claimed", '#', "claimed", NULL},
    [NODE_RESERVED] = {"reserved", 'r', "reserved", "7"},
    [NODE_FOREIGN] = {"foreign", '!', "foreign load", "1;37;41"},
    [NODE_DRAINED] = {"drained", '-', "drained", STYLE_QUIET},
    [NODE_OFFLINE] = {"offline", 'x', "offline", STYLE_QUIET},
    [NODE_UNKNOWN] = {"other", '?', "see --json", NULL},
};

size_t node_find_job(const struct node *node, const char *id)
{
    size_t i = 0;
    while (i < node->njobs &&
           strcmp(pin_get_text(pin_get_item(node->status, "jobs", i), "job", NULL), id) != 0)
        i++;
    return i;
}

struct node_label node_label_job(size_t index)
{
    /* Red is kept for foreign load. */
    static const char *const styles[] = {"30;42", "30;46", "30;43", "37;44", "37;45"};
    struct node_label label = {.style = styles[index % PIN_COUNT(styles)]};
    for (size_t rest = index + 1; rest; rest = (rest - 1) / 26) {
        memmove(label.text + 1, label.text, sizeof label.text - 2);
        label.text[0] = (char)('A' + (rest - 1) % 26);
    }
    return label;
}

void node_add_cpus(hwloc_bitmap_t cpus, json_object *core, struct pin_error *err)
{
    hwloc_bitmap_t own = pin_get_set(core, "cpus", err);
    if (own && pin_set_add(cpus, own) < 0)
        pin_fail_memory(err);
    hwloc_bitmap_free(own);
}

const char *node_holder(json_object *core, size_t index)
{
    const char *id = json_object_get_string(pin_get_item(core, "jobs", index));
    return id ? id : "";
}

/* Whether the job has passed this core on to a job launched inside it. */
static bool passed_on(const struct node *node, json_object *core, const char *id)
{
    for (size_t i = 0; i < pin_get_length(core, "jobs", NULL); i++) {
        json_object *job =
            pin_get_item(node->status, "jobs", node_find_job(node, node_holder(core, i)));
        if (strcmp(pin_get_text(job, "parent", NULL), id) == 0)
            return true;
    }
    return false;
}

static void add_sign(struct node_core *core, char sign)
{
    if (!strchr(core->mark, sign))
        core->mark[strlen(core->mark)] = sign;
}

static void mark_holders(const struct node *node, struct node_core *core)
{
    for (size_t i = 0; i < pin_get_length(core->json, "jobs", NULL); i++) {
        const char *id = node_holder(core->json, i);
        size_t job = node_find_job(node, id);
        if (job == node->njobs || passed_on(node, core->json, id))
            continue;
        if (*core->mark) {
            add_sign(core, NODE_SIGN_SHARED);
            return;
        }
        struct node_label label = node_label_job(job);
        memcpy(core->mark, label.text, sizeof label.text);
        core->style = label.style;
    }
}

static int read_place(json_object *core, const char *key, struct pin_error *err)
{
    return pin_get(core, key) ? (int)pin_get_int(core, key, INT32_MAX, err) : NODE_NOWHERE;
}

static struct node_core read_core(const struct node *node, size_t index, struct pin_error *err)
{
    json_object *json = pin_get_item(node->status, "cores", index);
    struct node_core core = {
        .json = json,
        .cpus = pin_get_text(json, "cpus", err),
        .index = (int)index,
        .package = read_place(json, "package", err),
        .numa = read_place(json, "numa", err),
    };
    const char *state = pin_get_text(json, "state", err);
    while (core.state < NODE_UNKNOWN && strcmp(node_looks[core.state].name, state) != 0)
        core.state++;
    core.style = node_looks[core.state].style;

    mark_holders(node, &core);
    if (core.state != NODE_CLAIMED || !*core.mark)
        add_sign(&core, node_looks[core.state].sign);
    if (pin_get_length(json, "foreign", err))
        add_sign(&core, node_looks[NODE_FOREIGN].sign);
    if (pin_get_bool(json, "drained", err))
        add_sign(&core, node_looks[NODE_DRAINED].sign);
    return core;
}

static int by_place(const void *left, const void *right)
{
    const struct node_core *a = left, *b = right;
    if (a->package != b->package)
        return a->package - b->package;
    return a->numa != b->numa ? a->numa - b->numa : a->index - b->index;
}

int node_read(struct node *node, json_object *status, struct pin_error *err)
{
    size_t ncores = pin_get_length(status, "cores", err);
    *node = (struct node){.status = status, .njobs = pin_get_length(status, "jobs", err)};
    if (ncores == 0)
        return pin_fail(err, PIN_INVALID, "the daemon's status lists no cores");
    node->cores = calloc(ncores, sizeof *node->cores);
    if (!node->cores)
        return pin_fail_memory(err);
    for (; node->ncores < ncores; node->ncores++) {
        node->cores[node->ncores] = read_core(node, node->ncores, err);
        node->in_state[node->cores[node->ncores].state]++;
    }
    qsort(node->cores, ncores, sizeof *node->cores, by_place);
    return err->code ? -1 : 0;
}

void node_drop(struct node *node)
{
    free(node->cores);
    *node = (struct node){0};
}
