#include "pinctl/pinrun.h"

#include <stdio.h>
#include <string.h>

#include "libpin/sys/proc.h"

int ctl_find_pinrun(char path[PATH_MAX], struct pin_error *err)
{
    char self[PATH_MAX];
    if (pin_proc_program(0, self) < 0)
        return pin_fail_errno(err, "cannot find pinrun through /proc/self/exe");
    snprintf(path, PATH_MAX, "%.*s/pinrun", (int)(strrchr(self, '/') - self), self);
    return 0;
}
