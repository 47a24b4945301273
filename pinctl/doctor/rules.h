/* The kinds of finding. Each rule appends its own to an array, as pin_json_append() does. */
#ifndef PINCTL_DOCTOR_RULES_H
#define PINCTL_DOCTOR_RULES_H

#include "pinctl/doctor/finding.h"

typedef void rule(json_object **findings, const struct sample *sample);

rule rule_stacked, rule_overloaded, rule_cramped, rule_escaped; /* rules_cores.c */
rule rule_polling, rule_paging, rule_far_memory, rule_stopped;  /* rules_jobs.c */
rule rule_interrupts, rule_quota, rule_ports, rule_memlock;     /* rules_node.c */

/* What the caller has to put before a command that acts on this user's process. */
static inline const char *rule_sudo(const struct sample *sample, uid_t owner)
{
    return sample->caller == 0 || sample->caller == owner ? "" : "sudo ";
}

static inline void rule_out_of_memory(json_object **findings)
{
    pin_json_append(findings, NULL);
}

#endif
