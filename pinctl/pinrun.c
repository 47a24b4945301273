#include "pinctl/pinrun.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/sys/proc.h"
#include "pinctl/capture.h"

int ctl_find_pinrun(char path[PATH_MAX], struct pin_error *err)
{
    char self[PATH_MAX];
    if (pin_proc_program(0, self) < 0)
        return pin_fail_errno(err, "cannot find pinrun through /proc/self/exe");
    snprintf(path, PATH_MAX, "%.*s/pinrun", (int)(strrchr(self, '/') - self), self);
    return 0;
}

json_object *ctl_ask_hosts(const char *hosts, struct pin_error *err)
{
    char path[PATH_MAX];
    if (ctl_find_pinrun(path, err) < 0)
        return NULL;
    char *text =
        ctl_capture((const char *[]){path, "--census", hosts, NULL}, CTL_NO_DEADLINE, NULL, err);
    json_object *statuses = text ? json_tokener_parse(text) : NULL;
    if (!text)
        pin_fail(err, err->code, "%s; pinrun must be installed beside pinctl", err->text);
    else if (!statuses)
        pin_fail(err, PIN_INVALID, "pinrun could not ask the hosts");
    free(text);
    return statuses;
}
