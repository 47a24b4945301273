/* The terminal, taken over by ncurses to show a text that may be too long for it. */
#ifndef PINCTL_VIEW_H
#define PINCTL_VIEW_H

#include "pinctl/screen.h"

struct view {
    bool colour;
    int first;        /* the line of the text that is at the top */
    int line, column; /* where the next text goes */
};

/* There can be one at a time. After a failure the terminal is untouched. */
int view_open(struct view *view, struct pin_error *err);
void view_close(void);

/* Replaces what is shown by what gets printed on the returned screen between these two. The last
 * line shows `news`, or the keys if that is empty. */
struct screen view_begin(struct view *view);
void view_end(struct view *view, const char *news);

/* Waits for a key, a resize, a signal or so many milliseconds, and scrolls if the key says so.
 * Returns false if the user has quit or the terminal is gone. */
bool view_wait(struct view *view, int milliseconds);

#endif
