#include "pinctl/doctor/judge.h"

#include "pinctl/doctor/rules.h"

json_object *judge(const struct sample *sample)
{
    static rule *const rules[] = {
        rule_stacked, rule_overloaded, rule_cramped,    rule_escaped,    rule_quota,   rule_paging,
        rule_ports,   rule_memlock,    rule_interrupts, rule_far_memory, rule_stopped, rule_polling,
    };
    json_object *findings = json_object_new_array();
    for (size_t i = 0; i < PIN_COUNT(rules); i++)
        rules[i](&findings, sample);
    return findings;
}
