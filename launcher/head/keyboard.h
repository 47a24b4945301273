/* Passes each key, and the terminal's size, to a rank's pty on another host. Meanwhile the head's
 * own terminal is raw, but only while the head is in its foreground. */
#pragma once

#include <termios.h>

#include "launcher/reach/tree.h"

struct keyboard {
    int fd;
    struct tree *tree;
    uint32_t host;
    bool has_other_writers; /* so their newlines must still return the cursor */
    bool is_raw;
    struct termios settings, raw;
    pid_t restorer; /* a child that brings the settings back if the head is killed */
    struct event *readable, *retry, *resized, *continued;
};

void keyboard_start(struct keyboard *keyboard, struct event_base *base, int fd, struct tree *tree,
                    uint32_t host, bool has_other_writers);
void keyboard_suspend(struct keyboard *keyboard);
void keyboard_resume(struct keyboard *keyboard);
void keyboard_stop(struct keyboard *keyboard);
