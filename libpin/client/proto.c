#include "libpin/client/proto.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const pin_when_full_names[] = {"default", "wait", "fail", "share", NULL};

static const char *const status_names[] = {"ok", "invalid", "full", "unreachable", "system", NULL};

void pin_job_id(char id[PIN_NAME_SIZE])
{
    char host[HOST_NAME_MAX + 1];
    pin_host_name(host, sizeof host);
    /* Containers can have the same name and pid, so the number also tells the pid namespace: by
     * its inode, which for the host's own is below the first that is made later. Linux's pids have
     * seven digits. */
    const ino_t first_made = 0xf0000000;
    struct stat space;
    bool contained = stat("/proc/self/ns/pid", &space) == 0 && space.st_ino >= first_made;
    long long which = contained ? (long long)(space.st_ino - first_made) + 1 : 0;
    snprintf(id, PIN_NAME_SIZE, "%s.%lld", host, which * PIN_JOB_ID_PIDS + getpid());
}

json_object *pin_message(json_object *fields)
{
    pin_json_put(&fields, "version", pin_json_int(PIN_PROTOCOL_VERSION));
    return fields;
}

int pin_message_check(json_object *message, struct pin_error *err)
{
    if (pin_get_int(message, "version", INT_MAX, NULL) == 0)
        return pin_fail(err, PIN_INVALID, "the message has no version");
    /* A later release names here whatever must not be ignored. */
    json_object *required;
    for (size_t i = 0; (required = pin_get_item(message, "requires", i)); i++) {
        const char *feature = json_object_get_string(required) ?: "";
        if (strcmp(feature, PIN_FEATURE_MEMORY) != 0)
            return pin_fail(err, PIN_INVALID,
                            "this release (" PIN_VERSION
                            ") lacks '%.40s'; run 'pinctl shutdown' so "
                            "that a newer daemon can start",
                            feature);
    }
    return 0;
}

json_object *pin_error_to_json(const struct pin_error *err)
{
    return PIN_OBJECT({"error", pin_json_text(status_names[err->code])},
                      {"text", pin_json_text(err->text)});
}

int pin_error_from_json(json_object *reply, struct pin_error *err)
{
    if (!pin_get(reply, "error"))
        return 0;
    enum pin_status code = pin_get_choice(reply, "error", status_names, NULL);
    return pin_fail(err, code ?: PIN_SYSTEM, "%s", pin_get_text(reply, "text", NULL));
}
