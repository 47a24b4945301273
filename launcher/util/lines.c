#include "launcher/util/lines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/value.h"

/* The file may be a pipe, so its size is only known by reading it. */
static int read_all(FILE *file, const char *path, char **text, struct pin_error *err)
{
    size_t length = 0;
    for (size_t room = 4096; !feof(file); room = MIN(2 * room, LINES_MAX_FILE + 1)) {
        *text = must(realloc(*text, room + 1));
        length += fread(*text + length, 1, room - length, file);
        (*text)[length] = '\0';
        if (ferror(file))
            return pin_fail_errno(err, "cannot read %.200s", path);
        if (strlen(*text) < length)
            return refuse(err, "%.200s is not plain text; if it is UTF-16, save it as UTF-8", path);
        if (length > LINES_MAX_FILE)
            return refuse(err, "%.200s is larger than %d MiB, the most that pinrun reads", path,
                          LINES_MAX_FILE >> 20);
    }
    return 0;
}

static int handle_lines(const char *path, char *text, line_handler *handle, void *context,
                        struct pin_error *err)
{
    for (size_t number = 1; text && *text; number++) {
        /* Files joined with cat have a byte-order mark in the middle too. */
        size_t whole = strcspn(text, "\r\n"), length = whole - pin_bom_length(text, whole);
        char *line = text + whole - length;
        text = line + length + (after_prefix(line + length, "\r\n") ? 2 : line[length] != '\0');
        if (length > LINES_MAX_LINE)
            return refuse(err,
                          "%.200s:%zu: the line is longer than %d MiB, the most that pinrun reads",
                          path, number, LINES_MAX_LINE >> 20);
        line[length] = '\0';
        line = trim(line);
        /* Web pages have them, and a message that quoted one would look right. */
        const char *unseen = strstr(line, "\xc2\xa0") ? " (retype its no-break spaces)" : "";
        if (*line && *line != '#' && handle(context, line, number, err) < 0)
            return refuse(err, "%.200s:%zu%s: %s", path, number, unseen, err->text);
    }
    return 0;
}

int lines_read(const char *path, line_handler *handle, void *context, struct pin_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return pin_fail_errno(err, "cannot read %.200s", path);
    char *text = NULL;
    int result = read_all(file, path, &text, err);
    fclose(file);
    if (result == 0)
        result = handle_lines(path, text, handle, context, err);
    free(text);
    return result;
}

char *without_comment(char *line)
{
    line[strcspn(line, "#")] = '\0';
    return trim(line);
}
