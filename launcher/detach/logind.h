/* Whether systemd will kill this process at a logout, by its cgroup and logind.conf(5). */
#pragma once

/* A sentence that says so and how to prevent it, or NULL. */
const char *logind_threat(void);
