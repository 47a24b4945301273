#include "pinctl/display/screen.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <wchar.h>

enum { PLAIN_WIDTH = 80, DOTS = 3 };

struct screen screen_for(FILE *out)
{
    struct screen screen = {.out = out, .width = PLAIN_WIDTH};
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) < 0)
        return screen;
    if (size.ws_col)
        screen.width = MAX(size.ws_col, SCREEN_LEAST_WIDTH);
    screen.colour = !pin_getenv("NO_COLOR", NULL) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
    return screen;
}

void screen_print(const struct screen *screen, const char *style, const char *format, ...)
{
    bool styled = screen->colour && style;
    if (styled)
        fprintf(screen->out, "\033[%sm", style);
    va_list args;
    va_start(args, format);
    char text[1024];
    if (!screen->put)
        vfprintf(screen->out, format, args);
    else if (vsnprintf(text, sizeof text, format, args) > 0)
        screen->put(screen->context, style, text);
    va_end(args);
    if (styled)
        fputs("\033[m", screen->out);
}

void screen_flow(struct screen *screen, int gap, const char *format, ...)
{
    char phrase[256];
    va_list args;
    va_start(args, format);
    vsnprintf(phrase, sizeof phrase, format, args);
    va_end(args);
    screen_cut(phrase, screen->width, false);

    int width = screen_measure(phrase);
    if (screen->flowed + gap + width > screen->width)
        screen_end_flow(screen);
    if (screen->flowed == 0)
        gap = 0;
    screen_print(screen, NULL, "%*s%s", gap, "", phrase);
    screen->flowed += gap + width;
}

void screen_end_flow(struct screen *screen)
{
    if (screen->flowed)
        screen_print(screen, NULL, "\n");
    screen->flowed = 0;
}

/* Steps over one character and returns its columns. */
static int step(const char **at)
{
    if (**at >= ' ' && **at <= '~') { /* most are, and the locale's tables are slow */
        ++*at;
        return 1;
    }
    wchar_t character = L'?';
    int length = mbtowc(&character, *at, MB_CUR_MAX), width = wcwidth(character);
    *at += MAX(length, 1);
    return width < 0 ? 2 : width; /* a character newer than the C library may well be wide */
}

void screen_paragraph(struct screen *screen, const char *text)
{
    for (const char *at = text; *at; at += strspn(at, " ")) {
        int length = (int)strcspn(at, " ");
        screen_flow(screen, 1, "%.*s", length, at);
        at += length;
    }
    screen_end_flow(screen);
}

int screen_measure(const char *text)
{
    int width = 0;
    while (*text)
        width += step(&text);
    return width;
}

void screen_cut(char *text, int width, bool keep_end)
{
    int total = screen_measure(text), room = MAX(width - DOTS, 0);
    if (total <= MAX(width, DOTS))
        return;
    /* More than DOTS columns go, and so at least as many bytes: the dots fit in their place. */
    const char *at = text;
    if (keep_end) {
        while (total > room)
            total -= step(&at);
        memmove(text + DOTS, at, strlen(at) + 1);
        memset(text, '.', DOTS);
    } else {
        for (const char *next = at; (room -= step(&next)) >= 0;)
            at = next;
        memcpy(text + (at - text), "...", DOTS + 1);
    }
}
