#include "launcher/agent/container/invocation.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/value.h"

/* These run the words that follow them. */
#define PREFIXES "env nice time timeout stdbuf numactl taskset"

static bool matches(const char *pattern, const char *word)
{
    return fnmatch(pattern, word, FNM_EXTMATCH) == 0;
}

static void add_option(struct strings *options, const char *name, size_t length, const char *value)
{
    char *option = xformat("%.*s=%s", (int)length, name, value ?: "");
    strings_add(options, option);
    free(option);
}

/* These two return whether they have taken the `next` word. */
static bool read_long(const struct runtime *runtime, const char *name, const char *next,
                      struct strings *options)
{
    const char *end = strchrnul(name, '=');
    bool takes_next = !*end && matches(runtime->long_with_value, name);
    add_option(options, name, (size_t)(end - name), *end ? end + 1 : takes_next ? next : "true");
    return takes_next;
}

static bool read_shorts(const struct runtime *runtime, const char *letter, const char *next,
                        struct strings *options)
{
    for (; *letter && letter[1] != '=' && !strchr(runtime->short_with_value, *letter); letter++)
        add_option(options, letter, 1, "true");
    if (*letter)
        add_option(options, letter, 1, letter[1] ? letter + 1 + (letter[1] == '=') : next);
    return *letter && !letter[1];
}

/* Returns the index of the next word that is neither an option nor its value. */
static size_t read_options(const struct runtime *runtime, const struct strings *argv, size_t at,
                           struct strings *options)
{
    while (at < argv->count && *argv->items[at] == '-') {
        const char *word = argv->items[at++], *next = argv->items[at];
        if (strcmp(word, "--") == 0)
            break;
        at += word[1] == '-' ? read_long(runtime, word + 2, next, options)
                             : read_shorts(runtime, word + 1, next, options);
    }
    return MIN(at, argv->count);
}

/* Any other word is a program, and what follows it are only its arguments. */
static bool is_of_prefix(char *const words[], size_t at)
{
    return is_one_of(basename(words[at]), PREFIXES) ||
           (at > 0 && (matches("@([-0-9]*|*=*)", words[at]) || matches("-!(*=*)", words[at - 1])));
}

bool invocation_parse(struct invocation *command, const struct runtime *runtime,
                      const struct strings *argv)
{
    *command = (struct invocation){.words = argv->items};
    if (argv->count == 0)
        return false;
    while (!matches(runtime->programs, basename(argv->items[command->program]))) {
        if (!is_of_prefix(argv->items, command->program) || ++command->program == argv->count)
            return false;
    }
    size_t verb = read_options(runtime, argv, command->program + 1, &command->globals);
    if (verb < argv->count && strcmp(argv->items[verb], "container") == 0)
        verb++;
    if (verb == argv->count || !matches(runtime->verbs, argv->items[verb]))
        return false;
    command->first_option = verb + 1;
    command->image = read_options(runtime, argv, verb + 1, &command->options);
    return command->image < argv->count;
}

void invocation_clear(struct invocation *command)
{
    strings_clear(&command->globals);
    strings_clear(&command->options);
}

const char *options_get(const struct strings *options, const char *names)
{
    char *pattern = xformat("@(%s)=*", names);
    const char *value = NULL;
    for (size_t i = 0; i < options->count; i++) {
        if (matches(pattern, options->items[i]))
            value = strchr(options->items[i], '=') + 1;
    }
    free(pattern);
    return value;
}

bool options_have(const struct strings *options, const char *names)
{
    const char *value = options_get(options, names);
    return value && *value && !is_off(value);
}
