#include "pinctl/args.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ctl_option *find_option(const char *word, struct ctl_option options[], size_t count)
{
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < count; i++) {
        if (strlen(options[i].name) == length && strncmp(options[i].name, word, length) == 0)
            return &options[i];
    }
    return NULL;
}

/* Reads the option at **args, and moves past it and its value. */
static int read_option(char ***args, struct ctl_option options[], size_t noptions)
{
    const char *word = *(*args)++, *equals = strchr(word, '=');
    struct ctl_option *option = find_option(word, options, noptions);
    if (!option)
        return ctl_usage("unknown option '%s'", word);
    if (equals && !option->takes_value && !option->may_take_value)
        return ctl_usage("%s takes no value", option->name);
    if (option->is_list && option->value)
        return ctl_usage("give %s once, with commas between its items", option->name);

    if (!option->takes_value)
        option->value = word;
    else if (equals)
        option->value = equals + 1;
    else if (**args && strcmp(**args, "--") != 0)
        option->value = *(*args)++;
    else
        return ctl_usage("%s needs a value", option->name);
    return 0;
}

int ctl_parse(char **args, struct ctl_option options[], size_t noptions, char ***operands)
{
    while (*args && **args == '-') {
        if (strcmp(*args, "--") == 0) {
            args++;
            break;
        }
        if (read_option(&args, options, noptions) != 0)
            return CTL_EXIT_USAGE;
    }
    if (operands)
        *operands = args;
    else if (*args)
        return ctl_usage("unexpected argument '%s'", *args);
    return 0;
}

int64_t ctl_number(const char *word, int64_t most)
{
    int64_t value = strtoll(word, NULL, 10);
    return *word && !word[strspn(word, "0123456789")] && value <= most ? value : -1;
}

void ctl_say(const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "pinctl: %s\n", pin_make_printable(text));
}

int ctl_usage(const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ctl_say("%s; see pinctl --help", text);
    return CTL_EXIT_USAGE;
}

int ctl_refuse(const struct pin_error *err)
{
    ctl_say("%s", err->text);
    return CTL_EXIT_REFUSED;
}
