#include "launcher/history/command_line.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 8192 }; /* more than a record takes */

static bool needs_quotes(const char *word)
{
    for (const char *at = word; *at; at++) {
        if (isascii(*at) && !isalnum(*at) && !strchr("%+,-./:=@_", *at))
            return true;
    }
    return !*word;
}

/* `shown` is the word with '?' for each byte that is not printable. */
static void put_escaped(FILE *out, const char *word, const char *shown)
{
    fputs("$'", out);
    for (; *word; word++, shown++) {
        if (*word == '\n')
            fputs("\\n", out);
        else if (*word != *shown)
            fprintf(out, "\\x%02x", (unsigned char)*word);
        else
            fprintf(out, "%s%c", strchr("\\'", *word) ? "\\" : "", *word);
    }
    fputc('\'', out);
}

static void put_word(FILE *out, const char *word)
{
    char *shown = pin_make_printable(xstrdup(word));
    if (strcmp(shown, word) != 0 || strchr(word, '\''))
        put_escaped(out, word, shown);
    else
        fprintf(out, needs_quotes(word) ? "'%s'" : "%s", word);
    free(shown);
}

char *command_line_of(const struct job *job)
{
    char *line = NULL;
    size_t length;
    FILE *out = must(open_memstream(&line, &length));
    for (size_t i = 0; i < job->nsegments; i++) {
        const struct strings *words = &job->segments[i].argv;
        for (size_t w = 0; w < words->count && ftell(out) < MOST_BYTES; w++) {
            fputs(w > 0 ? " " : i > 0 ? " : " : "", out);
            put_word(out, words->items[w]);
        }
    }
    return must(fclose(out) == 0 ? line : NULL);
}
