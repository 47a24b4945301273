/* The list of checks, in the order in which their findings are shown. */
#include "pinctl/doctor/checks.h"

json_object *checks_run(const struct sample *sample)
{
    static check *const checks[] = {
        check_growing, check_strays,     check_stacked,     check_overloaded, check_shared_users,
        check_unmoved, check_unpinned,   check_shared_gpus, check_cramped,    check_escaped,
        check_quota,   check_paging,     check_ports,       check_memlock,    check_shm,
        check_cma,     check_interrupts, check_far_memory,  check_stopped,    check_idle_gpus,
        check_polling,
    };
    json_object *findings = json_object_new_array();
    for (size_t i = 0; i < PIN_COUNT(checks); i++)
        checks[i](&findings, sample);
    return findings;
}
