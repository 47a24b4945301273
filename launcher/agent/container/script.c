#include "launcher/agent/container/script.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/util/value.h"

enum { MAX_BYTES = 64 << 10 };

#define SHELLS "sh bash dash ksh zsh csh tcsh"

/* A pipe would drain. */
static char *read_script(const char *path, bool needs_interpreter_line)
{
    char start[3] = "";
    struct stat file;
    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode) || file.st_size >= MAX_BYTES)
        return NULL;
    pin_read_textf(start, sizeof start, "%s", path);
    if (needs_interpreter_line && strcmp(start, "#!") != 0)
        return NULL;
    char *text = xcalloc((size_t)file.st_size + 2, 1);
    pin_read_textf(text, (size_t)file.st_size + 2, "%s", path);
    return text;
}

static char *text_of(const struct program *program)
{
    char *const *word = program->segment->argv.items;
    if (!is_one_of(basename(*word), SHELLS))
        return read_script(program->file, true);
    while (*++word && **word == '-') {
        if (fnmatch("-*([a-z])c", *word, FNM_EXTMATCH) == 0)
            return xstrdup(word[1] ?: "");
    }
    if (!*word)
        return NULL;
    char *path = xformat("%s/%s", **word == '/' ? "" : program->segment->directory, *word);
    char *text = read_script(path, false);
    free(path);
    return text;
}

struct strings script_lines(const struct program *program)
{
    char *text = program->file && !program->config.mpi.library ? text_of(program) : NULL;
    if (!text ||
        !(strstr(text, "podman") || strstr(text, "apptainer") || strstr(text, "singularity"))) {
        free(text);
        return (struct strings){0};
    }
    for (char *at = text; (at = strstr(at, "\\\n"));)
        at[0] = at[1] = ' ';
    struct strings lines = split(text, "\n");
    free(text);
    return lines;
}

struct strings script_command(const char *line, const char *programs)
{
    struct strings words = split_words(line), command = {0};
    for (size_t i = 0; i < words.count && *words.items[i] != '#'; i++) {
        if (command.count > 0 || fnmatch(programs, basename(words.items[i]), FNM_EXTMATCH) == 0)
            strings_add(&command, words.items[i]);
    }
    strings_clear(&words);
    return command;
}
