/* Setters for the ranks' environment. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"
#include "launcher/cli/variables.h"

static int define_variable(struct parser *p, enum layer layer, const char *word)
{
    size_t length = strcspn(word, "=");
    if (!length || *word == '-' || strcspn(word, " \t\n") < length)
        return refuse(p->err, "write NAME=VALUE, or a name and then its value");
    if (word[length])
        env_put(&p->layers[layer], word);
    else
        env_set(&p->layers[layer], word, "%s", p->second);
    return 0;
}

int define_for_job(struct parser *p, const char *value)
{
    return define_variable(p, LAYER_GENV, value);
}

int define_for_segment(struct parser *p, const char *value)
{
    return define_variable(p, LAYER_ENV, value);
}

int export_variable(struct parser *p, enum layer layer, const char *word)
{
    const struct strings *inherited = &p->layers[LAYER_INHERITED];
    if (strchr(word, '=') || *word == '-' || !*word)
        return define_variable(p, layer, word) < 0 ? refuse(p->err, "write NAME or NAME=VALUE") : 0;
    for (size_t i = 0; i < inherited->count; i++) {
        char *name = must(strndup(inherited->items[i], strcspn(inherited->items[i], "=")));
        if (fnmatch(word, name, 0) == 0)
            env_put(&p->layers[layer], inherited->items[i]);
        free(name);
    }
    return 0;
}

int set_genv_list(struct parser *p, const char *names)
{
    p->genv_list = names;
    return 0;
}

int set_env_list(struct parser *p, const char *names)
{
    p->env_list = names;
    return 0;
}

int exclude_for_job(struct parser *p, const char *names)
{
    strings_add_all(&p->genv_excluded, split(names, ","));
    return 0;
}

int exclude_for_segment(struct parser *p, const char *names)
{
    strings_add_all(&p->env_excluded, split(names, ","));
    return 0;
}

void extend_variable(struct parser *p, const char *name, enum list_end end, char separator,
                     const char *item)
{
    const char *old = variable_value(p, name) ?: "";
    char *list = !*old             ? xstrdup(item)
                 : end == AT_FRONT ? xformat("%s%c%s", item, separator, old)
                                   : xformat("%s%c%s", old, separator, item);
    env_set(&p->layers[LAYER_GMCA], name, "%s", list);
    free(list);
}

static void unset_all(struct strings *env, const struct strings *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        env_unset(env, patterns->items[i]);
}

void environment_fill(const struct parser *p)
{
    struct segment *segment = p->segment;
    const struct strings *inherited = &p->layers[LAYER_INHERITED];
    const char *env_list = p->env_list ?: p->genv_list;
    struct strings names = env_list ? split(env_list, ",") : (struct strings){0};
    if (!env_list)
        segment->inherited = strings_copy(inherited);
    for (size_t i = 0; i < names.count; i++) {
        const char *value = env_get(inherited, names.items[i]);
        if (value)
            env_set(&segment->inherited, names.items[i], "%s", value);
    }
    strings_clear(&names);
    unset_all(&segment->inherited, &p->genv_excluded);
    unset_all(&segment->inherited, &p->env_excluded);
    for (enum layer layer = LAYER_GENV; layer < LAYERS; layer++) {
        for (size_t i = 0; i < p->layers[layer].count; i++)
            env_put(&segment->settings, p->layers[layer].items[i]);
    }
}
