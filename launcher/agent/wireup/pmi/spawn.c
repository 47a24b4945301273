/* Requests to spawn. PMI-1 has for each program "mcmd=spawn", a line a field, and "endcmd". PMI-2
 * has one message, in which each program begins with the field "subcmd". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/agent/wireup/pmi/engine.h"

bool pmi_spawn_wants(const struct pmi_spawn *spawn, const char *line)
{
    return spawn->fields || strcmp(line, "mcmd=spawn") == 0;
}

/* The field with a name like "arg2", or NULL. */
static json_object *nth(json_object *fields, const char *stem, const char *kind, size_t n)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s%zu", stem, kind, n);
    return pin_get(fields, name);
}

static long number_in(json_object *fields, const char *name)
{
    return strtol(pin_get_text(fields, name, NULL), NULL, 10);
}

static json_object *add_pairs(json_object *pairs, json_object *fields, const char *stem)
{
    json_object *key, *value;
    for (size_t i = 0;
         (key = nth(fields, stem, "_key_", i)) && (value = nth(fields, stem, "_val_", i)); i++)
        pin_json_put(&pairs, json_object_get_string(key), json_object_get(value));
    return must(pairs);
}

static json_object *describe_program(json_object *fields)
{
    json_object *argv = json_object_new_array(), *argument;
    pin_json_append(&argv, pin_json_text(pin_get_text(fields, "execname", NULL)));
    for (size_t i = 1; (argument = nth(fields, "arg", "", i)); i++)
        pin_json_append(&argv, json_object_get(argument));
    return PIN_OBJECT({"argv", argv}, {"n", pin_json_int(number_in(fields, "nprocs"))},
                      {"hints", add_pairs(json_object_new_object(), fields, "info")});
}

/* Returns whether it was the last. */
static bool end_program(struct pmi_spawn *spawn)
{
    json_object *fields = spawn->fields;
    bool is_last = number_in(fields, "spawnssofar") >= number_in(fields, "totspawns");
    spawn->programs = spawn->programs ?: json_object_new_array();
    pin_json_append(&spawn->programs, describe_program(fields));
    spawn->notes = add_pairs(spawn->notes ?: json_object_new_object(), fields, "preput");
    must(spawn->programs);
    json_object_put(fields);
    spawn->fields = NULL;
    return is_last;
}

static json_object *make_request(int rank, json_object *notes, json_object *programs)
{
    return must(PIN_OBJECT({"verb", pin_json_text("spawn")}, {"rank", pin_json_int(rank)},
                           {"awaited", pin_json_bool(true)}, {"notes", notes},
                           {"programs", programs}));
}

json_object *pmi_spawn_take(struct pmi_spawn *spawn, int rank, char *line)
{
    spawn->fields = spawn->fields ?: must(json_object_new_object());
    const char *name = strsep(&line, "=");
    if (line || strcmp(name, "endcmd") != 0) {
        pin_json_put(&spawn->fields, name, pin_json_text(line));
        must(spawn->fields);
        return NULL;
    }
    if (!end_program(spawn))
        return NULL;
    json_object *request = make_request(rank, spawn->notes, spawn->programs);
    *spawn = (struct pmi_spawn){0};
    return request;
}

void pmi_spawn_clear(struct pmi_spawn *spawn)
{
    json_object_put(spawn->fields);
    json_object_put(spawn->programs);
    json_object_put(spawn->notes);
}

/* The value of a field with a name like "argv2", or NULL. Clients count from 0 or from 1. */
static const char *value_if(const char *field, const char *stem)
{
    const char *equals = strchr(field, '=');
    return equals && strncmp(field, stem, strlen(stem)) == 0 ? equals + 1 : NULL;
}

/* Of each field that begins with `key_stem`, and the one after it. */
static json_object *pairs_in(char *const fields[], size_t count, const char *key_stem,
                             const char *value_stem)
{
    json_object *pairs = json_object_new_object();
    for (size_t i = 1; i < count; i++) {
        const char *key = value_if(fields[i - 1], key_stem),
                   *value = value_if(fields[i], value_stem);
        if (key && value)
            pin_json_put(&pairs, key, pin_json_text(value));
    }
    return pairs;
}

/* The fields may go on to further programs. */
static json_object *program_in(char *const fields[], size_t count)
{
    json_object *argv = json_object_new_array();
    pin_json_append(&argv, pin_json_text(value_if(fields[0], "subcmd")));
    long nranks = 0;
    size_t end = 1;
    for (; end < count && !value_if(fields[end], "subcmd"); end++) {
        const char *word = value_if(fields[end], "argv"),
                   *number = value_if(fields[end], "maxprocs");
        if (word)
            pin_json_append(&argv, pin_json_text(word));
        if (number)
            nranks = strtol(number, NULL, 10);
    }
    return PIN_OBJECT({"argv", argv}, {"n", pin_json_int(nranks)},
                      {"hints", pairs_in(fields, end, "infokey", "infoval")});
}

json_object *pmi_spawn_from_fields(const struct strings *fields, int rank)
{
    json_object *programs = json_object_new_array();
    for (size_t i = 0; i < fields->count; i++) {
        if (value_if(fields->items[i], "subcmd"))
            pin_json_append(&programs, program_in(fields->items + i, fields->count - i));
    }
    return make_request(rank, pairs_in(fields->items, fields->count, "ppkey", "ppval"), programs);
}
