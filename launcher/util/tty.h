/* Terminals and ptys, as both the head and an agent handle them. */
#pragma once

#include <termios.h>

#include "libpin/sys/json.h"

/* How often to look: no signal tells a background job that it has come to the foreground. */
enum { TTY_BACKGROUND_MS = 200 };

/* The master, which does not block, and the slave. */
int tty_open_pty(int ends[2]);

bool tty_is_controlling(int fd);
bool tty_is_foreground(int fd);

/* Unlike tcsetpgrp() and tcsetattr(), these do not stop a caller that is in the background. */
void tty_set_foreground(int fd, pid_t group);
void tty_set_settings(int fd, const struct termios *settings);

/* Gives `group` the terminal back from a group that has died with it. Returns whether `group` is in
 * the foreground now. */
bool tty_reclaim(int fd, pid_t group);

json_object *tty_size_to_json(int fd);
void tty_resize(int fd, json_object *size);

/* Without the line's speed and framing, which mean nothing to a pty. */
json_object *tty_settings_to_json(const struct termios *settings);
void tty_settings_from_json(struct termios *settings, json_object *json);
