/* A file in /proc that is read again and again. Opening it costs several times as much as reading
 * it, so it stays open while descriptors are plentiful. While it is open, it belongs to the same
 * thread or process, even if another gets that id. */
#pragma once

#include "libpin/sys/base.h"

/* As pin_read_textf(). *fd is -1 at first and after a failure; the caller closes it. */
ssize_t kept_file_read(int *fd, char *text, size_t size, const char *format, ...) PIN_PRINTF(4, 5);
