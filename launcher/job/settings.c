#include "launcher/job/settings.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum type { TYPE_BOOL, TYPE_INT, TYPE_INT64, TYPE_TEXT, TYPE_SET, TYPE_STRINGS };
enum { HEAD_ONLY = 0, TO_AGENTS = 1, INHERITED = 2 };

#define FIELD(name) #name, offsetof(struct job, name), sizeof((struct job *)0)->name

/* NOLINTBEGIN(bugprone-sizeof-expression): some fields are pointers */
static const struct setting {
    const char *name;
    size_t offset, size;
    enum type type;
    unsigned uses;
    int64_t least, most; /* of a number for agents */
} settings[] = {
    {FIELD(universe), TYPE_INT64, TO_AGENTS, 0, INT_MAX},
    {FIELD(is_link), TYPE_BOOL, .uses = TO_AGENTS},
    {FIELD(when_full), TYPE_INT, TO_AGENTS, 0, PIN_WHEN_FULL_SHARE},
    {FIELD(share_after), TYPE_INT64, TO_AGENTS, NO_LIMIT, JOB_MAX_TIME},
    {FIELD(pick_hosts), TYPE_BOOL, .uses = TO_AGENTS},
    {FIELD(runs_pinrun), TYPE_BOOL, .uses = TO_AGENTS},
    {FIELD(wait_timeout), TYPE_INT64, TO_AGENTS | INHERITED, NO_LIMIT, JOB_MAX_TIME},
    {FIELD(timeout), TYPE_INT64, TO_AGENTS, NO_LIMIT, JOB_MAX_TIME},
    {FIELD(kill_after), TYPE_INT64, TO_AGENTS | INHERITED, 0, JOB_MAX_TIME},
    {FIELD(tolerates.status), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(tolerates.signal), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(tolerates.no_finalize), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(mem_limit), TYPE_INT64, TO_AGENTS | INHERITED, 0, INT64_MAX},
    {FIELD(mem_per_rank), TYPE_INT64, TO_AGENTS | INHERITED, 0, PIN_MAX_MEMORY},
    {FIELD(crowding), TYPE_INT, .uses = INHERITED},
    {FIELD(floating), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(no_move), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(ignore_inherited_mask), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(excluded), TYPE_SET, .uses = TO_AGENTS | INHERITED},
    {FIELD(memory_policy), TYPE_INT, TO_AGENTS | INHERITED, 0, MEMORY_INTERLEAVE},
    {FIELD(memory_nodes), TYPE_SET, .uses = TO_AGENTS | INHERITED},
    {FIELD(torch), TYPE_BOOL, .uses = TO_AGENTS},
    {FIELD(all_gpus_visible), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(bare_option), TYPE_TEXT, .uses = TO_AGENTS},
    {FIELD(no_wireup), TYPE_BOOL, .uses = TO_AGENTS},
    {FIELD(pmi_port), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(no_tuning), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(fabric_is_preference), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(fabric), TYPE_INT, TO_AGENTS | INHERITED, 0, FABRIC_TCP},
    {FIELD(interface), TYPE_TEXT, .uses = TO_AGENTS | INHERITED},
    {FIELD(remote_shell), TYPE_STRINGS, .uses = INHERITED},
    {FIELD(starter), TYPE_INT, .uses = INHERITED},
    {FIELD(connect_timeout), TYPE_INT64, .uses = INHERITED},
    {FIELD(link_timeout), TYPE_INT64, .uses = INHERITED},
    {FIELD(ssh_reuse), TYPE_INT64, .uses = HEAD_ONLY},
    {FIELD(fanout), TYPE_INT64, .uses = INHERITED},
    {FIELD(output.line_buffered), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(output.as_mpirun), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(output.merge_stderr), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(output.label), TYPE_TEXT, .uses = INHERITED},
    {FIELD(output.files[0]), TYPE_TEXT, .uses = INHERITED},
    {FIELD(output.files[1]), TYPE_TEXT, .uses = INHERITED},
    {FIELD(output.files_copy), TYPE_BOOL, .uses = INHERITED},
    {FIELD(stdin_rank), TYPE_INT, TO_AGENTS, STDIN_ALL, INT_MAX},
    {FIELD(get_stack_traces), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(stacks_at_timeout), TYPE_BOOL, .uses = TO_AGENTS},
    {FIELD(tools), TYPE_STRINGS, .uses = TO_AGENTS},
    {FIELD(report_bindings), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(report), TYPE_BOOL, .uses = TO_AGENTS | INHERITED},
    {FIELD(report_file), TYPE_TEXT, .uses = HEAD_ONLY},
    {FIELD(pid_file), TYPE_TEXT, .uses = HEAD_ONLY},
    {FIELD(name), TYPE_TEXT, .uses = TO_AGENTS | INHERITED},
    {FIELD(detach_file), TYPE_TEXT, .uses = HEAD_ONLY},
    {FIELD(sweep.values), TYPE_TEXT, .uses = HEAD_ONLY},
    {FIELD(sweep.timeout), TYPE_INT64, TO_AGENTS, 0, JOB_MAX_TIME},
    {FIELD(sweep.log), TYPE_TEXT, .uses = HEAD_ONLY},
    {FIELD(sweep.task_is_job), TYPE_BOOL, .uses = TO_AGENTS},
    {FIELD(topology), TYPE_TEXT, .uses = HEAD_ONLY},
    {FIELD(busy), TYPE_SET, .uses = HEAD_ONLY},
    {FIELD(warnings), TYPE_STRINGS, .uses = HEAD_ONLY},
};
/* NOLINTEND(bugprone-sizeof-expression) */

static const struct setting *const end = settings + PIN_COUNT(settings);

union value {
    bool flag;
    int small;
    int64_t large;
    char *text;
    hwloc_bitmap_t set;
    struct strings strings;
};

static union value get(const struct job *job, const struct setting *setting)
{
    union value value = {0};
    memcpy(&value, (const char *)job + setting->offset, setting->size);
    return value;
}

static void set(struct job *job, const struct setting *setting, union value value)
{
    memcpy((char *)job + setting->offset, &value, setting->size);
}

static json_object *value_to_json(enum type type, union value value)
{
    switch (type) {
    case TYPE_BOOL:
        return pin_json_bool(value.flag);
    case TYPE_INT:
        return pin_json_int(value.small);
    case TYPE_INT64:
        return pin_json_int(value.large);
    case TYPE_TEXT:
        return pin_json_text(value.text);
    case TYPE_SET:
        return pin_json_set(value.set);
    default:
        return strings_to_json(&value.strings);
    }
}

void settings_to_json(const struct job *job, json_object **json)
{
    for (const struct setting *setting = settings; setting < end; setting++) {
        if (setting->uses & TO_AGENTS)
            pin_json_put(json, setting->name, value_to_json(setting->type, get(job, setting)));
    }
}

static int64_t read_number(const struct setting *setting, json_object *json, struct pin_error *err)
{
    int64_t number = json_object_get_int64(pin_get(json, setting->name));
    if (number >= setting->least && number <= setting->most)
        return number;
    pin_fail(err, PIN_INVALID, "the job's %s is out of range", setting->name);
    return 0;
}

/* An empty text stands for NULL. */
static union value value_from_json(const struct setting *setting, json_object *json,
                                   struct pin_error *err)
{
    const char *name = setting->name;
    switch (setting->type) {
    case TYPE_BOOL:
        return (union value){.flag = pin_get_bool(json, name, err)};
    case TYPE_INT:
        return (union value){.small = (int)read_number(setting, json, err)};
    case TYPE_INT64:
        return (union value){.large = read_number(setting, json, err)};
    case TYPE_TEXT:
        return (union value){.text = xstrdup_unless_empty(pin_get_text(json, name, err))};
    case TYPE_SET:
        return (union value){.set = *pin_get_text(json, name, err) ? pin_get_set(json, name, err)
                                                                   : NULL};
    default:
        return (union value){.strings = strings_from_json(json, name)};
    }
}

void settings_from_json(struct job *job, json_object *json, struct pin_error *err)
{
    for (const struct setting *setting = settings; setting < end; setting++) {
        if (setting->uses & TO_AGENTS)
            set(job, setting, value_from_json(setting, json, err));
    }
}

void settings_inherit(struct job *spawned, const struct job *first)
{
    for (const struct setting *setting = settings; setting < end; setting++) {
        if (!(setting->uses & INHERITED))
            continue;
        union value value = get(first, setting);
        if (setting->type == TYPE_TEXT)
            value.text = xstrdup_unless_empty(value.text);
        else if (setting->type == TYPE_SET && value.set)
            value.set = must(hwloc_bitmap_dup(value.set));
        else if (setting->type == TYPE_STRINGS)
            value.strings = strings_copy(&value.strings);
        set(spawned, setting, value);
    }
}

void settings_clear(struct job *job)
{
    for (const struct setting *setting = settings; setting < end; setting++) {
        union value value = get(job, setting);
        if (setting->type == TYPE_TEXT)
            free(value.text);
        else if (setting->type == TYPE_SET)
            hwloc_bitmap_free(value.set);
        else if (setting->type == TYPE_STRINGS)
            strings_clear(&value.strings);
    }
}
