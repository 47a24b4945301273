/* A system daemon less its socket, on fuzz_machine(), in a folder of its own. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* Returns the folder, which has an empty one for claims. */
int pind_folder(void);

/* Ends any daemon that runs, and starts one on what is stored. */
int pind_start(void);

/* The daemon's reply goes to fuzz_reply(). The job holds what it got until pind_end_job(). */
void pind_ask(uid_t uid, pid_t pid, const char *line);
void pind_hold(int lifeline);
void pind_end_job(void); /* the oldest */

/* Ends the daemon and all jobs, and empties the folder. */
void pind_clear(void);
