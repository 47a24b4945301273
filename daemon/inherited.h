/* A daemon that is started on demand outlives its client, so it drops that client's settings. */
#pragma once

/* As far as the kernel allows. */
void inherited_reset(void);

/* For how long it stays without work. It cannot leave a batch job, and must not outlast one. */
int inherited_idle_seconds(void);

/* Logs what was not allowed, if that can slow the daemon down. */
void inherited_log_remains(void);
