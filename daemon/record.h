/* A file that holds one JSON object with a version. No link is followed. */
#ifndef PIND_RECORD_H
#define PIND_RECORD_H

#include "libpin/sys/json.h"

/* What a daemon that died in record_write() leaves after the name. */
#define RECORD_DRAFT ".new"

enum record_life { RECORD_UNTIL_REBOOT, RECORD_DURABLE };

/* Clears the way for a file of the daemon's own, if a symbolic link has its name. */
void record_remove_link(int folder, const char *name);

/* Replaces the file in one step. Returns -1 with errno set; a NULL record is ENOMEM. */
int record_write(int folder, const char *name, json_object *record, enum record_life life);

/* Fails with PIN_INVALID if the file is missing, damaged or of a later version than `version`.
 * The caller frees the result. */
json_object *record_read(int folder, const char *name, int version, struct pin_error *err);

#endif
