/* The terminal, taken over by ncurses to show a text that may be too long for it. */
#pragma once

#include "pinctl/display/screen.h"

struct pager {
    bool colour;
    int first;        /* the line of the text that is at the top */
    int line, column; /* where the next text goes */
};

/* There can be one at a time. After a failure the terminal is untouched. */
int pager_open(struct pager *pager, struct pin_error *err);
void pager_close(void);

/* Replaces what is shown by what is printed on the returned screen between these two. The last line
 * shows `message`, or the keys if that is empty. */
struct screen pager_begin(struct pager *pager);
void pager_end(struct pager *pager, const char *message);

/* Waits for a key, a resize, a signal or so many milliseconds, and scrolls if the key says so.
 * Returns false if the user has quit or the terminal is gone. */
bool pager_wait(struct pager *pager, int milliseconds);
