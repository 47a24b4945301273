#include "launcher/util/line_reader.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/util/alloc.h"

enum { CHUNK = 64 << 10 };

static void make_room(struct line_reader *reader)
{
    if (reader->start > 0) {
        memmove(reader->bytes, reader->bytes + reader->start, reader->end - reader->start);
        reader->scanned -= reader->start;
        reader->end -= reader->start;
        reader->start = 0;
    }
    if (reader->room <= reader->end + CHUNK) { /* the last line needs room for a NUL */
        reader->room = reader->end + reader->end / 2 + CHUNK + 1;
        reader->bytes = must(realloc(reader->bytes, reader->room));
    }
}

ssize_t line_reader_fill(struct line_reader *reader, ssize_t (*read)(int, void *, size_t))
{
    make_room(reader);
    ssize_t got = read(reader->fd, reader->bytes + reader->end, CHUNK);
    if (got < 0)
        return got;
    reader->has_nul |= memchr(reader->bytes + reader->end, '\0', (size_t)got) != NULL;
    reader->end += (size_t)got;
    reader->at_end = got == 0;
    return got;
}

static void take(struct line_reader *reader, size_t up_to)
{
    reader->taken += (off_t)(up_to - reader->start);
    reader->start = reader->scanned = up_to;
}

/* The two halves of CRLF may come in two reads. */
static void skip_lf_after_cr(struct line_reader *reader)
{
    if (!reader->after_cr || reader->start == reader->end)
        return;
    if (reader->bytes[reader->start] == '\n')
        take(reader, reader->start + 1);
    reader->after_cr = false;
}

enum line_result line_reader_next(struct line_reader *reader, char **line)
{
    skip_lf_after_cr(reader);
    size_t stop = reader->scanned;
    while (stop < reader->end && reader->bytes[stop] != '\n' && reader->bytes[stop] != '\r')
        stop++;
    reader->scanned = stop;
    if (reader->start == reader->end)
        return reader->at_end ? LINE_END : LINE_NEEDS_INPUT;

    char *text = reader->bytes + reader->start;
    size_t length = stop - reader->start, mark = pin_bom_length(text, length);
    bool is_unended = stop == reader->end, is_too_long = length - mark > reader->longest;
    if (is_unended && !reader->at_end && !is_too_long)
        return LINE_NEEDS_INPUT;
    reader->number++;
    if (is_too_long)
        return LINE_TOO_LONG;

    reader->length = length - mark;
    reader->is_unended = is_unended;
    reader->after_cr = !is_unended && text[length] == '\r';
    text[length] = '\0';
    take(reader, is_unended ? stop : stop + 1);
    skip_lf_after_cr(reader);
    *line = text + mark;
    return LINE_READY;
}
