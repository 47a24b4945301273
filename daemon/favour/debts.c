#include "daemon/favour/debts.h"

#include <stdlib.h>

/* Once is excused: hwloc visits every CPU while a library starts. */
enum { TIMES = 20, EXCUSED_MS = 20000, MOST_MS = 80000 };

struct debt {
    uid_t uid;
    int64_t paid_at;
    struct debt *next;
};

void debts_add(struct debt **debts, uid_t uid, int64_t milliseconds, int64_t now)
{
    while (*debts && (*debts)->uid != uid)
        debts = &(*debts)->next;
    if (!*debts && !(*debts = calloc(1, sizeof **debts)))
        return;
    struct debt *debt = *debts;
    debt->uid = uid;
    debt->paid_at =
        MIN(MAX(debt->paid_at, now) + MIN(TIMES * milliseconds, EXCUSED_MS), now + MOST_MS);
}

bool debts_bar(const struct debt *debts, uid_t uid, int64_t now)
{
    while (debts && debts->uid != uid)
        debts = debts->next;
    return debts && debts->paid_at > now + EXCUSED_MS;
}

void debts_forget(struct debt **debts, int64_t now)
{
    for (struct debt *debt; (debt = *debts);) {
        if (debt->paid_at > now) {
            debts = &debt->next;
        } else {
            *debts = debt->next;
            free(debt);
        }
    }
}
