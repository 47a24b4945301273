/* A file that holds one JSON object with a version. No link is followed. */
#pragma once

#include "libpin/sys/json.h"

/* The suffix of a file that record_write() has not yet renamed. */
#define RECORD_DRAFT ".new"

enum record_life { RECORD_UNTIL_REBOOT, RECORD_DURABLE };

/* Removes `name` if it is a symbolic link. */
void record_remove_link(int folder, const char *name);

/* Replaces the file in one step. Returns -1 with errno set; a NULL record is ENOMEM. */
int record_write(int folder, const char *name, json_object *record, enum record_life life);

/* Fails with PIN_INVALID if the file is missing, damaged or of a later version than `version`.
 * The caller frees the result. */
json_object *record_read(int folder, const char *name, int version, struct pin_error *err);
