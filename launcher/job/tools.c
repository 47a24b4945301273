#include "launcher/job/tools.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/job/job.h"
#include "launcher/util/value.h"

#define BLANKS " \t"

struct named_ranks {
    size_t end; /* one more than the highest number */
    bool has_rank;
};

/* Returns the command after the list and its colon, or NULL if those are malformed. */
static const char *read_ranks(const char *at, size_t rank, struct named_ranks *named)
{
    *named = (struct named_ranks){0};
    do {
        at += strspn(at, BLANKS);
        const char *after_all = after_prefix(at, "all");
        size_t first = 0, last = SIZE_MAX;
        if (after_all)
            at = after_all;
        else if (scan_range(&at, JOB_MAX_RANKS, &first, &last) && first <= last)
            named->end = MAX(named->end, last + 1);
        else
            return NULL;
        named->has_rank |= rank >= first && rank <= last;
        at += strspn(at, BLANKS);
    } while (*at++ == ',');
    return at[-1] == ':' ? at : NULL;
}

/* Copies a word without its quotes, and moves past it. False if a quote is left open. */
static bool read_word(const char **text, char *word)
{
    const char *at = *text;
    char quote = 0;
    for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
        if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
            *word++ = *++at;
        else if (*at == quote)
            quote = 0;
        else if (!quote && strchr("\"'", *at))
            quote = *at;
        else
            *word++ = *at;
    }
    *word = '\0';
    *text = at;
    return !quote;
}

static bool read_command(const char *text, struct strings *words)
{
    char *word = xstrdup(text);
    bool is_closed = true;
    while (*(text += strspn(text, " \t\n\v\f\r"))) {
        is_closed = read_word(&text, word);
        strings_add(words, word);
    }
    free(word);
    return is_closed;
}

int tool_check(const char *tool, size_t *nranks, struct pin_error *err)
{
    struct named_ranks named;
    const char *command = read_ranks(tool, 0, &named);
    if (!command)
        return refuse(err, "name the ranks as all, or as in 3 or 0,4-7");
    *nranks = named.end;
    struct strings words = {0};
    bool is_closed = read_command(command, &words), is_empty = words.count == 0;
    strings_clear(&words);
    if (!is_closed)
        return refuse(err, "a quote in the command is not closed; close it");
    return is_empty ? refuse(err, "name a command, such as valgrind") : 0;
}

struct strings tools_command(const struct strings *tools, int rank)
{
    struct strings words = {0};
    for (size_t i = 0; i < tools->count && words.count == 0; i++) {
        struct named_ranks named;
        const char *command = read_ranks(tools->items[i], (size_t)rank, &named);
        if (command && named.has_rank)
            read_command(command, &words);
    }
    return words;
}
