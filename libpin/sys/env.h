/* Reading variables from an array like `environ`, which may be NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* NULL if it is not set. */
const char *pin_env_get(char *const env[], const char *name);

/* The value of the first of these variables that is set, or NULL. */
const char *pin_env_first(char *const env[], const char *const names[], size_t count);

/* Whether a process with these variables is in a job of any batch system. */
bool pin_env_is_of_batch_job(char *const env[]);

/* In a value that is a list with commas. NULL after the last. */
const char *pin_next_item(const char *item);
