#include "pinctl/display/pager.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <term.h>
#include <unistd.h>

enum { SGR_BOLD = 1, SGR_DIM = 2, SGR_FOREGROUND = 30, SGR_BACKGROUND = 40 };
enum { CONTROL_L = '\f' };

static bool can_move_cursor(void)
{
    int problem;
    if (setupterm(NULL, STDOUT_FILENO, &problem) != OK)
        return false;
    bool can = cursor_address != NULL;
    del_curterm(cur_term);
    return can;
}

int pager_open(struct pager *pager, struct pin_error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return pin_fail(err, PIN_INVALID, "top needs a terminal; use status or metrics instead");
    if (!can_move_cursor() || !newterm(NULL, stdout, stdin))
        return pin_fail(err, PIN_INVALID,
                        "top cannot draw on a terminal of the type '%.40s'; try TERM=xterm",
                        getenv("TERM") ? getenv("TERM") : "");
    *pager = (struct pager){.colour = screen_for(stdout).colour && start_color() == OK &&
                                      use_default_colors() == OK};
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    return 0;
}

void pager_close(void)
{
    endwin();
}

static void set_style(const char *style)
{
    attr_t attributes = A_NORMAL;
    int foreground = -1, background = -1;
    for (char *end; style && *style; style = end + (*end != '\0')) {
        int code = (int)strtol(style, &end, 10);
        if (code >= SGR_BACKGROUND)
            background = code - SGR_BACKGROUND;
        else if (code >= SGR_FOREGROUND)
            foreground = code - SGR_FOREGROUND;
        else
            attributes |= code == SGR_BOLD ? A_BOLD : code == SGR_DIM ? A_DIM : A_REVERSE;
    }
    int pair = foreground < 0 && background < 0 ? 0 : alloc_pair(foreground, background);
    attr_set(attributes, (short)MAX(pair, 0), NULL);
}

/* The last row is kept for the keys. */
static int page_size(void)
{
    return MAX(LINES - 1, 1);
}

static int last_page(const struct pager *pager)
{
    return MAX(pager->line - page_size(), 0);
}

static void put_in_line(struct pager *pager, char *text)
{
    int row = pager->line - pager->first, width = screen_measure(text);
    if (row >= 0 && row < page_size() && move(row, pager->column) == OK) {
        screen_cut(text, COLS - pager->column, false);
        if (pager->column + screen_measure(text) <= COLS)
            addstr(text);
    }
    pager->column += width;
}

static void put(void *context, const char *style, char *text)
{
    struct pager *pager = context;
    set_style(pager->colour ? style : NULL);
    for (char *part; (part = strsep(&text, "\n"));) {
        put_in_line(pager, part);
        if (text) {
            pager->line++;
            pager->column = 0;
        }
    }
}

struct screen pager_begin(struct pager *pager)
{
    pager->first = MAX(MIN(pager->first, last_page(pager)), 0);
    pager->line = pager->column = 0;
    erase();
    return (struct screen){.width = MAX(COLS, SCREEN_LEAST_WIDTH),
                           .height = page_size(),
                           .put = put,
                           .context = pager};
}

void pager_end(struct pager *pager, const char *message)
{
    char text[256] = "q quits";
    if (*message)
        snprintf(text, sizeof text, "%s", message);
    else if (pager->first > 0 || pager->line > page_size())
        snprintf(text, sizeof text, "q quits; arrows scroll: lines %d-%d of %d", pager->first + 1,
                 MIN(pager->first + page_size(), pager->line), pager->line);
    screen_cut(text, COLS, false);
    attr_set(A_REVERSE, 0, NULL);
    if (LINES > 1)
        mvaddstr(LINES - 1, 0, text);
    refresh();
}

bool pager_wait(struct pager *pager, int milliseconds)
{
    const struct {
        int key, letter, by;
    } moves[] = {
        {KEY_UP, 'k', -1},
        {KEY_DOWN, 'j', 1},
        {KEY_PPAGE, 'b', -page_size()},
        {KEY_NPAGE, ' ', page_size()},
        {KEY_HOME, 'g', -pager->first},
        {KEY_END, 'G', pager->line},
    };
    bool has_shrunk = pager->first > last_page(pager);
    timeout(has_shrunk ? 0 : milliseconds);
    int key = getch();
    for (size_t i = 0; i < PIN_COUNT(moves); i++) {
        if (key == moves[i].key || key == moves[i].letter)
            pager->first += moves[i].by;
    }
    if (key == CONTROL_L)
        clearok(stdscr, true);
    return key != 'q' && key != 'Q' && isatty(STDIN_FILENO);
}
