/* The exit statuses that are pinrun's own; any other is a rank's. */
#pragma once

enum {
    EXIT_FULL = 75,
    EXIT_TIMEOUT = 124,
    EXIT_LAUNCHER = 125,
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL = 128, /* plus the signal's number */
};
