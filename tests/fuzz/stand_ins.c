#include "tests/fuzz/stand_ins.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/host/confine.h"
#include "launcher/agent/devices/devices.h"
#include "launcher/agent/setup/fabric.h"
#include "launcher/batch/pbs.h"
#include "launcher/reach/starter.h"
#include "launcher/util/lines.h"
#include "libpin/client/client.h"
#include "libpin/sys/proc.h"
#include "libpin/sys/user.h"

struct stand_ins stand_ins;

/* NOLINTBEGIN(bugprone-reserved-identifier, misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Declares both names, so that a change of the real one's type is an error here. */
#define STAND_IN(type, name)                       \
    __typeof__(name) __real_##name, __wrap_##name; \
    type __wrap_##name

/* Files. The only programs are those with "prog" in their names. */

STAND_IN(int, lines_read)
(const char *path, line_handler *handle, void *context, struct pin_error *err)
{
    return __real_lines_read(fuzz_file((unsigned char)*path % PARTS), handle, context, err);
}

STAND_IN(int, stat)(const char *path, struct stat *info)
{
    if (!stand_ins.in_target)
        return __real_stat(path, info);
    *info = (struct stat){.st_mode = strstr(path, "prog") ? S_IFREG : S_IFDIR};
    return 0;
}

STAND_IN(int, access)(const char *path, int mode)
{
    errno = ENOENT;
    return !stand_ins.in_target ? __real_access(path, mode) : strstr(path, "prog") ? 0 : -1;
}

/* Other programs and hosts. */

STAND_IN(const struct chunks *, qstat_chunks)(const struct strings *env)
{
    static struct chunks chunks;
    qstat_read(&chunks, parts[PARTS - 1].text);
    return &chunks;
}

STAND_IN(struct attempt *, attempt_begin)
(struct starters *starters, const char *host, const struct start_calls *calls, void *context)
{
    return NULL;
}

STAND_IN(int, pin_call)(json_object *request, struct pin_reply *reply, struct pin_error *err)
{
    json_object_put(request);
    *reply = PIN_NO_REPLY;
    reply->body = json_object_get(stand_ins.reply);
    return pin_message_check(reply->body, err) < 0 ? -1 : pin_error_from_json(reply->body, err);
}

/* Devices. */

STAND_IN(int, fabric_configure)
(struct strings *env, const struct config_files *config, const struct fabric_choice *choice,
 struct pin_error *err)
{
    return 0;
}

STAND_IN(void, devices_describe)(struct pin_request *request, const struct strings *env)
{
}

/* Processes. Those below 100 exist, each the child of half its number, and none can be moved. */

STAND_IN(int, pin_proc_read)(pid_t thread, struct pin_proc *proc)
{
    *proc = (struct pin_proc){"prog", thread % 7 ? 'R' : 'T', thread / 2, thread / 4, .started = 1};
    return thread > 0 && thread < 100 ? 0 : -1;
}

STAND_IN(pid_t, pin_proc_parent)(pid_t pid)
{
    return pid / 2;
}

STAND_IN(bool, pin_proc_is_wholly)(pid_t pid, uid_t uid)
{
    return pid % 2;
}

STAND_IN(DIR *, pin_proc_threads)(pid_t pid)
{
    return NULL;
}

STAND_IN(int, pin_affinity_set)(pid_t thread, hwloc_const_bitmap_t cpus)
{
    return -1;
}

STAND_IN(void, confine_patrol)(const struct ledger *ledger)
{
}

STAND_IN(int, setrlimit)(__rlimit_resource_t resource, const struct rlimit *limit)
{
    return 0;
}

STAND_IN(struct pin_user_name, pin_user_name)(uid_t uid)
{
    return (struct pin_user_name){"user"};
}

/* NOLINTEND(bugprone-reserved-identifier, misc-unused-parameters) */
