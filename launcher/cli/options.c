#include "launcher/cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"

const struct dialect *const dialects[] = {&dialect_pin,     &dialect_sweep, &dialect_openmpi,
                                          &dialect_mca,     &dialect_hydra, &dialect_intel,
                                          &dialect_mvapich, &dialect_torch, NULL};

static const char *without_dashes(const char *word)
{
    return word + MIN(strspn(word, "-"), 2);
}

const struct option *option_find(const char *word)
{
    word = without_dashes(word);
    size_t length = strcspn(word, "=");
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        for (const struct option *option = (*dialect)->options; *option->names; option++) {
            for (const char *const *name = option->names; *name; name++) {
                const char *bare = without_dashes(*name);
                if (strncmp(bare, word, length) == 0 && !bare[length])
                    return option;
            }
        }
    }
    return NULL;
}

const struct option *option_find_abbreviated(const char *word)
{
    if (!word[1 + strspn(word + 1, "qdv")])
        return option_find("-q");
    const struct option *found = NULL;
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        for (const struct option *option = (*dialect)->options; *option->names; option++) {
            for (const char *const *name = option->names; *name; name++) {
                if (word[1] != '-' || strncmp(*name, word, strcspn(word, "=")) != 0)
                    continue;
                if (found && found != option)
                    return NULL;
                found = option;
            }
        }
    }
    return found;
}

int option_refuse_unknown(const char *word, struct pin_error *err)
{
    char typed[80];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = {.typed = typed + strspn(typed, "-")};
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        for (const struct option *option = (*dialect)->options; *option->names; option++) {
            for (const char *const *name = option->names; *name && !option->refusal; name++)
                suggestion_offer(&suggestion, *name, strlen(*name));
        }
    }
    size_t letters = strcspn(typed, "0123456789");
    char *stem = must(strndup(typed, letters));
    const struct option *joined = typed[letters] ? option_find(stem) : NULL;
    if (joined && joined->operands) /* as in -np4 */
        snprintf(suggestion.best, sizeof suggestion.best, "%s %s", stem, typed + letters);
    free(stem);
    if (*suggestion.best)
        return refuse(err, "unknown option %s; did you mean %s?", typed, suggestion.best);
    return refuse(err, "unknown option %s; --help lists the options", typed);
}

static void print_option(const struct option *option)
{
    enum { HELP_COLUMN = 28 };
    int used = 0;
    for (const char *const *name = option->names; *name; name++)
        used += printf("%s%s", used ? ", " : "  ", *name);
    if (option->operands)
        used += printf("%s%s", after_prefix(option->operands, "[=") ? "" : " ", option->operands);
    if (used > HELP_COLUMN - 2) {
        putchar('\n');
        used = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - used, "", option->help);
}

void print_help(const char *name)
{
    printf("Usage: %s [OPTIONS] PROGRAM [ARGS] [: [OPTIONS] PROGRAM [ARGS]]...\n"
           "Start an MPI job, or any program, on cores that no other job holds.\n"
           "Every option takes one dash or two, and its value after a space or '='.\n",
           name);
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        printf("\n%s:\n", (*dialect)->title);
        for (const struct option *option = (*dialect)->options; *option->names; option++) {
            if (option->help)
                print_option(option);
        }
    }
    puts("\nSee pinrun(1), and pin-switching(7) for other launchers' options and variables.");
}

/* Wrappers such as horovodrun search this for a launcher's name, and give up if they find none.
 * Whichever they match first, its options are taken. */
void print_version(const char *name)
{
    printf("%s (Pin) " PIN_VERSION "\n", name);
    if (strcmp(name, "pinrun") != 0)
        puts("This is pinrun answering to another name; see pin-switching(7). It takes the\n"
             "options of Open MPI (OpenRTE), MPICH (HYDRA), Intel(R) MPI Library and MVAPICH.");
}
