#include "daemon/who.h"

#include "libpin/sys/proc.h"

struct pin_user_name user_of_process(pid_t pid)
{
    uid_t uid = pin_proc_owner(pid);
    return uid == (uid_t)-1 ? (struct pin_user_name){"?"} : pin_user_name(uid);
}

bool job_is_stopped(const struct claim *claim)
{
    struct pin_proc info;
    for (size_t i = 0; i < claim->nranks; i++) {
        if (claim->ranks[i].pid > 0 && pin_proc_read(claim->ranks[i].pid, &info) == 0)
            return info.state == 'T';
    }
    return false;
}
