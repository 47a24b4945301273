#include "pinctl/history/line.h"

#include <stdio.h>

void line_add_number(struct line *line, int64_t number, int digits)
{
    char text[24], *end = text + sizeof text, *at = end;
    for (; number > 0 || end - at < digits; number /= 10)
        *--at = (char)('0' + number % 10);
    line_add_bytes(line, at, (size_t)(end - at));
}

static bool is_plain(char byte)
{
    return (unsigned char)(byte - ' ') <= '~' - ' ';
}

void line_add_printable(struct line *line, const char *text, size_t length)
{
    char *start = line->text + line->length;
    bool is_all_plain = true;
    for (size_t i = 0; i < length; i++)
        is_all_plain &= is_plain(text[i]);
    line_add_bytes(line, text, length);
    if (is_all_plain)
        return;
    line->text[line->length] = '\0';
    pin_make_printable(start);
}

static bool needs_escape(char byte)
{
    return (unsigned char)byte < ' ' || byte == '"' || byte == '\\';
}

void line_add_json(struct line *line, const char *text, size_t length)
{
    line_add(line, "\"");
    for (const char *end = text + length, *at = text; text < end; text = ++at) {
        while (at < end && !needs_escape(*at))
            at++;
        line_add_printable(line, text, (size_t)(at - text));
        if (at == end)
            break;
        char escape[8] = {'\\', *at};
        if ((unsigned char)*at < ' ')
            snprintf(escape, sizeof escape, "\\u%04x", (unsigned)*at);
        line_add(line, escape);
    }
    line_add(line, "\"");
}

void line_print(struct line *line)
{
    line->text[line->length++] = '\n';
    fwrite_unlocked(line->text, 1, line->length, stdout);
    line->length = 0;
}
