#include "pinctl/jobs/as_user.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "pinctl/args.h"

static const struct passwd *find_account(const char *user)
{
    int64_t uid = ctl_number(user, UINT32_MAX - 1);
    return getpwnam(user) ?: uid < 0 ? NULL : getpwuid((uid_t)uid);
}

static int become(const char *user, struct pin_error *err)
{
    const struct passwd *account = find_account(user);
    if (!account)
        return pin_fail(err, PIN_INVALID, "this host has no user '%.100s'; give a name or a uid",
                        user);
    uid_t uid = account->pw_uid;
    gid_t gid = account->pw_gid;
    if (uid == geteuid())
        return 0;
    if (geteuid() != 0)
        return pin_fail(err, PIN_INVALID, "only root may look at another user's jobs; use sudo");
    if (setenv("HOME", account->pw_dir, true) < 0 || unsetenv("XDG_STATE_HOME") < 0 ||
        initgroups(account->pw_name, gid) < 0 || setgid(gid) < 0 || setuid(uid) < 0)
        return pin_fail_errno(err, "cannot become user %.100s", user);
    return 0;
}

int jobs_become_user(const char *user)
{
    struct pin_error err;
    return user && become(user, &err) < 0 ? ctl_refuse(&err) : 0;
}
