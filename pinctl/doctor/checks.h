/* The doctor's checks. To add a finding, write a check in one of the check_*.c files,
 * declare it here, and list it in checks.c. A check only reads the sample. */
#pragma once

#include "pinctl/doctor/finding.h"

/* Appends its findings to the array, with finding_report(). */
typedef void check(json_object **findings, const struct sample *sample);

check check_stacked, check_overloaded, check_cramped, check_escaped; /* check_cores.c */
check check_strays, check_shared_users, check_unmoved;               /* check_sharing.c */
check check_polling, check_paging, check_far_memory, check_stopped;  /* check_jobs.c */
check check_interrupts, check_quota, check_ports, check_memlock;     /* check_node.c */
check check_shm, check_cma;                                          /* check_messages.c */
check check_unpinned;                                                /* check_load.c */
check check_growing;                                                 /* check_memory.c */
check check_idle_gpus, check_shared_gpus;                            /* check_gpus.c */

/* What the caller has to put before a command that acts on this user's process. */
static inline const char *check_sudo(const struct sample *sample, uid_t owner)
{
    return sample->caller == 0 || sample->caller == owner ? "" : "sudo ";
}

static inline void check_out_of_memory(json_object **findings)
{
    pin_json_append(findings, NULL);
}

/* The array of all findings, the most serious first; NULL if memory ran out. */
json_object *checks_run(const struct sample *sample);
