#include "launcher/util/lines.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/line_reader.h"
#include "launcher/util/value.h"

/* The file may be a pipe, so its size is only known by reading it. */
static int read_all(struct line_reader *reader, const char *path, struct pin_error *err)
{
    while (!reader->at_end) {
        if (line_reader_fill(reader, read) < 0)
            return pin_fail_errno(err, "cannot read %.200s", path);
        if (reader->has_nul)
            return refuse(err, "%.200s is not plain text; if it is UTF-16, save it as UTF-8", path);
        if (reader->end > LINES_MAX_FILE)
            return refuse(err, "%.200s is larger than %d MiB, the most that pinrun reads", path,
                          LINES_MAX_FILE >> 20);
    }
    return 0;
}

static int handle_lines(struct line_reader *reader, const char *path, line_handler *handle,
                        void *context, struct pin_error *err)
{
    char *line;
    for (enum line_result result; (result = line_reader_next(reader, &line)) != LINE_END;) {
        if (result == LINE_TOO_LONG)
            return refuse(err,
                          "%.200s:%zu: the line is longer than %d MiB, the most that pinrun reads",
                          path, reader->number, LINES_MAX_LINE >> 20);
        line = trim(line);
        /* Web pages have them, and a message that quoted one would look right. */
        const char *unseen = strstr(line, "\xc2\xa0") ? " (retype its no-break spaces)" : "";
        if (*line && *line != '#' && handle(context, line, reader->number, err) < 0)
            return refuse(err, "%.200s:%zu%s: %s", path, reader->number, unseen, err->text);
    }
    return 0;
}

int lines_read(const char *path, line_handler *handle, void *context, struct pin_error *err)
{
    struct line_reader reader = {.fd = open(path, O_RDONLY | O_CLOEXEC), .longest = LINES_MAX_LINE};
    if (reader.fd < 0)
        return pin_fail_errno(err, "cannot read %.200s", path);
    int result = read_all(&reader, path, err);
    close(reader.fd);
    if (result == 0)
        result = handle_lines(&reader, path, handle, context, err);
    free(reader.bytes);
    return result;
}

bool lines_read_optional(const char *folder, const char *name, line_handler *handle, void *context)
{
    struct pin_error ignored;
    char *path = folder ? xformat("%s/%s", folder, name) : NULL;
    bool is_read = path && lines_read(path, handle, context, &ignored) == 0;
    free(path);
    return is_read;
}

char *without_comment(char *line)
{
    line[strcspn(line, "#")] = '\0';
    return trim(line);
}
