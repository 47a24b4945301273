#include "pinctl/view.h"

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

int view_open(struct view *view, struct pin_error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return pin_fail(err, PIN_INVALID, "top needs a terminal; use status or metrics instead");
    if (!can_move_cursor() || !newterm(NULL, stdout, stdin))
        return pin_fail(err, PIN_INVALID,
                        "top cannot draw on a terminal of the type '%.40s'; try TERM=xterm",
                        getenv("TERM") ? getenv("TERM") : "");
    *view = (struct view){.colour = screen_for(stdout).colour && start_color() == OK &&
                                    use_default_colors() == OK};
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    return 0;
}

void view_close(void)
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

static int last_page(const struct view *view)
{
    return MAX(view->line - page_size(), 0);
}

static void put_in_line(struct view *view, char *text)
{
    int row = view->line - view->first, width = screen_measure(text);
    if (row >= 0 && row < page_size() && move(row, view->column) == OK) {
        screen_cut(text, COLS - view->column, false);
        if (view->column + screen_measure(text) <= COLS)
            addstr(text);
    }
    view->column += width;
}

static void put(void *context, const char *style, char *text)
{
    struct view *view = context;
    set_style(view->colour ? style : NULL);
    for (char *part; (part = strsep(&text, "\n"));) {
        put_in_line(view, part);
        if (text) {
            view->line++;
            view->column = 0;
        }
    }
}

struct screen view_begin(struct view *view)
{
    view->first = MAX(MIN(view->first, last_page(view)), 0);
    view->line = view->column = 0;
    erase();
    return (struct screen){
        .width = MAX(COLS, SCREEN_LEAST_WIDTH), .height = page_size(), .put = put, .context = view};
}

void view_end(struct view *view, const char *news)
{
    char text[256] = "q quits";
    if (*news)
        snprintf(text, sizeof text, "%s", news);
    else if (view->first > 0 || view->line > page_size())
        snprintf(text, sizeof text, "q quits; arrows scroll: lines %d-%d of %d", view->first + 1,
                 MIN(view->first + page_size(), view->line), view->line);
    screen_cut(text, COLS, false);
    attr_set(A_REVERSE, 0, NULL);
    if (LINES > 1)
        mvaddstr(LINES - 1, 0, text);
    refresh();
}

bool view_wait(struct view *view, int milliseconds)
{
    const struct {
        int key, letter, by;
    } moves[] = {
        {KEY_UP, 'k', -1},
        {KEY_DOWN, 'j', 1},
        {KEY_PPAGE, 'b', -page_size()},
        {KEY_NPAGE, ' ', page_size()},
        {KEY_HOME, 'g', -view->first},
        {KEY_END, 'G', view->line},
    };
    bool has_shrunk = view->first > last_page(view);
    timeout(has_shrunk ? 0 : milliseconds);
    int key = getch();
    for (size_t i = 0; i < PIN_COUNT(moves); i++) {
        if (key == moves[i].key || key == moves[i].letter)
            view->first += moves[i].by;
    }
    if (key == CONTROL_L)
        clearok(stdscr, true);
    return key != 'q' && key != 'Q' && isatty(STDIN_FILENO);
}
