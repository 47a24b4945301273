/* --user, with which root looks at another user's jobs and history. */
#pragma once

/* Becomes that user for good, so that nothing in their files leads further than they could go.
 * Accepts NULL. Returns 0, or an exit status after a message. */
int jobs_become_user(const char *user);
