#include "libpin/place/request.h"

#include <stdlib.h>
#include <string.h>

/* Each named set can take 8 KiB, however short its text. */
enum { MAX_NAMED = 2 * PIN_MAX_HOST_RANKS };

static const char *const orders[] = {"balanced",   "packed",     "in-turn",
                                     "per-object", "cpu-number", NULL};
static const char *const units[] = {"core", "thread", "thread-as-core", NULL};
static const char *const numberings[] = {"os", "logical", "package", NULL};
static const char *const crowdings[] = {"warn", "allow", "refuse", NULL};
static const char *const levels[] = {"machine", "package", "numa",   "l3", "l2",
                                     "l1",      "core",    "thread", NULL};
static const char *const gpu_keys[PIN_VENDORS] = {"allowed_nvidia_gpus", "allowed_amd_gpus",
                                                  "allowed_intel_gpus"};

void pin_group_clear(struct pin_group *group)
{
    for (size_t i = 0; i < group->nnamed; i++)
        hwloc_bitmap_free(group->named[i].numbers);
    free(group->named);
    hwloc_bitmap_free(group->pool.numbers);
    *group = (struct pin_group){0};
}

void pin_request_clear(struct pin_request *request)
{
    for (size_t g = 0; g < request->ngroups; g++)
        pin_group_clear(&request->groups[g]);
    free(request->groups);
    hwloc_bitmap_free(request->excluded);
    hwloc_bitmap_free(request->allowed);
    hwloc_bitmap_free(request->allowed_mems);
    for (size_t v = 0; v < PIN_VENDORS; v++)
        hwloc_bitmap_free(request->allowed_gpus[v]);
    free(request->gpus.items);
    free(request->ports.items);
    *request = (struct pin_request){0};
}

static bool same_named(const struct pin_named *a, const struct pin_named *b)
{
    if (a->numbering != b->numbering || a->package != b->package)
        return false;
    return a->numbers && b->numbers ? hwloc_bitmap_isequal(a->numbers, b->numbers)
                                    : a->numbers == b->numbers;
}

bool pin_groups_alike(const struct pin_group *a, const struct pin_group *b)
{
    return a->width == b->width && a->unit == b->unit && a->width_is_guess == b->width_is_guess &&
           a->order == b->order && a->level == b->level && a->per_object == b->per_object &&
           a->rank_by_core == b->rank_by_core && a->fills == b->fills && a->fill == b->fill &&
           a->gpus == b->gpus && same_named(&a->pool, &b->pool);
}

bool pin_group_is_named(const struct pin_group *group)
{
    return group->nnamed > 0 || group->pool.numbers;
}

bool pin_request_follows_use(const struct pin_request *request, const struct pin_group *group)
{
    return request->movable && group->width_is_guess && group->unit != PIN_UNIT_THREAD &&
           !pin_group_is_named(group);
}

size_t pin_request_width(const struct pin_request *request, const struct pin_group *group)
{
    if (!group->width_is_guess || request->guess_limit == 0)
        return MAX(group->width, 1);
    if (group->width == 0)
        return request->divides ? request->guess_limit : 1;
    return MIN(group->width, request->guess_limit);
}

size_t pin_request_nranks(const struct pin_request *request)
{
    size_t nranks = 0;
    for (size_t g = 0; g < request->ngroups; g++)
        nranks += request->groups[g].nranks;
    return nranks;
}

size_t pin_request_ngpus(const struct pin_request *request)
{
    size_t ngpus = 0;
    for (size_t g = 0; g < request->ngroups; g++)
        ngpus += request->groups[g].nranks * request->groups[g].gpus;
    return ngpus;
}

int64_t pin_request_memory(const struct pin_request *request)
{
    return request->memory ? request->memory * (int64_t)pin_request_nranks(request) : 0;
}

bool pin_request_needs_devices(const struct pin_request *request)
{
    return pin_request_ngpus(request) > 0 || request->ports.count > 1;
}

/* Fields at their default are left out: a rankfile makes a group of every rank. */
static struct pin_field count_field(const char *key, size_t count)
{
    return count ? (struct pin_field){key, pin_json_int(count)} : (struct pin_field){0};
}

static struct pin_field flag_field(const char *key, bool flag)
{
    return flag ? (struct pin_field){key, pin_json_bool(true)} : (struct pin_field){0};
}

static struct pin_field choice_field(const char *key, const char *const names[], unsigned choice)
{
    return choice ? (struct pin_field){key, pin_json_text(names[choice])} : (struct pin_field){0};
}

static struct pin_field set_field(const char *key, hwloc_const_bitmap_t set)
{
    return set ? (struct pin_field){key, pin_json_set(set)} : (struct pin_field){0};
}

static json_object *named_to_json(const struct pin_named *named)
{
    return PIN_OBJECT(choice_field("numbering", numberings, named->numbering),
                      count_field("package", named->package), set_field("numbers", named->numbers));
}

static json_object *group_to_json(const struct pin_group *group)
{
    json_object *named = json_object_new_array();
    for (size_t i = 0; i < group->nnamed; i++)
        pin_json_append(&named, named_to_json(&group->named[i]));
    return PIN_OBJECT(
        count_field("ranks", group->nranks), count_field("width", group->width),
        choice_field("unit", units, group->unit), flag_field("guess", group->width_is_guess),
        choice_field("order", orders, group->order), choice_field("level", levels, group->level),
        count_field("per_object", group->per_object),
        flag_field("rank_by_core", group->rank_by_core), flag_field("fills", group->fills),
        choice_field("fill", levels, group->fill), count_field("gpus", group->gpus),
        {group->nnamed ? "named" : NULL, named},
        {group->pool.numbers ? "pool" : NULL, named_to_json(&group->pool)});
}

static struct pin_field names_field(const char *key, const struct pin_device_names *names)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < names->count; i++)
        pin_json_append(&array, PIN_OBJECT({"name", pin_json_text(names->items[i].text)}));
    return (struct pin_field){names->count ? key : NULL, array};
}

json_object *pin_request_to_json(const struct pin_request *request)
{
    json_object *groups = json_object_new_array();
    for (size_t g = 0; g < request->ngroups; g++)
        pin_json_append(&groups, group_to_json(&request->groups[g]));
    json_object *json = PIN_OBJECT(
        {"groups", groups}, choice_field("crowding", crowdings, request->crowding),
        flag_field("floating", request->floating), flag_field("yields", request->yields),
        flag_field("listens", request->listens), flag_field("movable", request->movable),
        flag_field("takes_turns", request->takes_turns),
        flag_field("spares_others", request->spares_others),
        flag_field("divides", request->divides), flag_field("doubts_guess", request->doubts_guess),
        flag_field("counts_tiles", request->counts_tiles),
        count_field("most_cores", request->most_cores),
        count_field("memory", (size_t)request->memory), set_field("excluded", request->excluded),
        set_field("allowed", request->allowed), set_field("allowed_mems", request->allowed_mems),
        names_field("gpus", &request->gpus), names_field("ports", &request->ports));
    for (size_t v = 0; v < PIN_VENDORS; v++) {
        if (request->allowed_gpus[v])
            pin_json_put(&json, gpu_keys[v], pin_json_set(request->allowed_gpus[v]));
    }
    return json;
}

/* The readers below follow libpin/sys/json.h: they go on after a failure, which *err keeps. */

static hwloc_bitmap_t get_optional_set(json_object *json, const char *key, struct pin_error *err)
{
    return pin_get(json, key) && !err->code ? pin_get_set(json, key, err) : NULL;
}

/* Allocates an item for each of the array's, of which there may be `most`. */
static void *get_room(json_object *json, const char *key, size_t most, size_t size, size_t *count,
                      struct pin_error *err)
{
    size_t length = pin_get_length(json, key, err);
    *count = 0;
    if (length > most && !err->code)
        pin_fail(err, PIN_INVALID, "the list '%s' is longer than %zu", key, most);
    if (length == 0 || err->code)
        return NULL;
    void *items = pin_calloc(length, size, err);
    if (items)
        *count = length;
    return items;
}

static void read_named(struct pin_named *named, json_object *json, struct pin_error *err)
{
    named->numbering = pin_get_choice(json, "numbering", numberings, err);
    named->package = (unsigned)pin_get_int(json, "package", INT32_MAX, err);
    named->numbers = get_optional_set(json, "numbers", err);
}

static void read_group(struct pin_group *group, json_object *json, size_t most_named,
                       struct pin_error *err)
{
    group->nranks = (size_t)pin_get_int(json, "ranks", INT32_MAX, err);
    group->width = (size_t)pin_get_int(json, "width", INT32_MAX, err);
    group->unit = pin_get_choice(json, "unit", units, err);
    group->width_is_guess = pin_get_bool(json, "guess", err);
    group->order = pin_get_choice(json, "order", orders, err);
    group->level = pin_get_choice(json, "level", levels, err);
    group->per_object = (size_t)pin_get_int(json, "per_object", INT32_MAX, err);
    group->rank_by_core = pin_get_bool(json, "rank_by_core", err);
    group->fills = pin_get_bool(json, "fills", err);
    group->fill = pin_get_choice(json, "fill", levels, err);
    group->gpus = (size_t)pin_get_int(json, "gpus", INT32_MAX, err);
    read_named(&group->pool, pin_get(json, "pool"), err);
    group->named = get_room(json, "named", most_named, sizeof *group->named, &group->nnamed, err);
    for (size_t i = 0; i < group->nnamed; i++)
        read_named(&group->named[i], pin_get_item(json, "named", i), err);
}

static void read_names(struct pin_device_names *names, json_object *json, const char *key,
                       struct pin_error *err)
{
    names->items = get_room(json, key, PIN_MAX_DEVICES, sizeof *names->items, &names->count, err);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = pin_get_text(pin_get_item(json, key, i), "name", err);
        strncpy(names->items[i].text, name, sizeof names->items[i].text - 1);
    }
}

int pin_request_check(const struct pin_request *request, struct pin_error *err)
{
    size_t nranks = pin_request_nranks(request);
    if (nranks > PIN_MAX_HOST_RANKS)
        return pin_fail(
            err, PIN_INVALID,
            "%zu ranks are too many for one host, which runs at most %d; use more hosts", nranks,
            PIN_MAX_HOST_RANKS);
    if (request->memory > PIN_MAX_MEMORY / (int64_t)MAX(nranks, 1))
        return pin_fail(err, PIN_INVALID,
                        "the job claims more than %s of memory on one host; claim less",
                        pin_size_text(PIN_MAX_MEMORY).text);
    return 0;
}

int pin_request_from_json(struct pin_request *request, json_object *json, struct pin_error *err)
{
    struct pin_error fault = {0};
    *request = (struct pin_request){
        .crowding = pin_get_choice(json, "crowding", crowdings, &fault),
        .floating = pin_get_bool(json, "floating", &fault),
        .yields = pin_get_bool(json, "yields", &fault),
        .listens = pin_get_bool(json, "listens", &fault),
        .movable = pin_get_bool(json, "movable", &fault),
        .takes_turns = pin_get_bool(json, "takes_turns", &fault),
        .spares_others = pin_get_bool(json, "spares_others", &fault),
        .divides = pin_get_bool(json, "divides", &fault),
        .doubts_guess = pin_get_bool(json, "doubts_guess", &fault),
        .counts_tiles = pin_get_bool(json, "counts_tiles", &fault),
        .most_cores = (size_t)pin_get_int(json, "most_cores", INT32_MAX, &fault),
        .memory = pin_get_int(json, "memory", PIN_MAX_MEMORY, &fault),
        .excluded = get_optional_set(json, "excluded", &fault),
        .allowed = get_optional_set(json, "allowed", &fault),
        .allowed_mems = get_optional_set(json, "allowed_mems", &fault),
    };
    for (size_t v = 0; v < PIN_VENDORS; v++)
        request->allowed_gpus[v] = get_optional_set(json, gpu_keys[v], &fault);
    read_names(&request->gpus, json, "gpus", &fault);
    read_names(&request->ports, json, "ports", &fault);
    request->groups = get_room(json, "groups", PIN_MAX_HOST_RANKS, sizeof *request->groups,
                               &request->ngroups, &fault);
    for (size_t g = 0, nnamed = 0; g < request->ngroups; nnamed += request->groups[g++].nnamed)
        read_group(&request->groups[g], pin_get_item(json, "groups", g), MAX_NAMED - nnamed,
                   &fault);
    if (!fault.code && pin_request_check(request, &fault) == 0)
        return 0;
    pin_request_clear(request);
    return pin_fail(err, fault.code, "%s", fault.text);
}
