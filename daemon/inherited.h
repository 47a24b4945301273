/* A daemon that is started on demand outlives its client, so it drops that client's settings. */
#pragma once

/* As far as the kernel allows. */
void inherited_reset(void);

/* Logs what was not allowed, if that can slow the daemon down. */
void inherited_log_remains(void);
