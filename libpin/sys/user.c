#include "libpin/sys/user.h"

#include <pwd.h>
#include <stdio.h>

struct pin_user_name pin_user_name(uid_t uid)
{
    struct pin_user_name name;
    const struct passwd *entry = getpwuid(uid);
    if (entry)
        snprintf(name.text, sizeof name.text, "%s", entry->pw_name);
    else
        snprintf(name.text, sizeof name.text, "%u", uid);
    pin_make_printable(name.text);
    return name;
}

const char *pin_user_names_get(struct pin_user_names *names, uid_t uid)
{
    size_t at = uid % PIN_COUNT(names->slots);
    if (names->slots[at].uid != uid || !*names->slots[at].name.text) {
        names->slots[at].uid = uid;
        names->slots[at].name = pin_user_name(uid);
    }
    return names->slots[at].name.text;
}
