#include "launcher/unwind/libdw.h"

#include <dlfcn.h>
#include <stdlib.h>

#define CURE "install elfutils' library there: libdw1 on Debian and Ubuntu, elfutils-libs on RHEL"

struct libdw libdw;

int libdw_load(struct pin_error *err)
{
    /* It would tell those servers which programs run here, and wait for their files. */
    unsetenv("DEBUGINFOD_URLS");
    void *library = dlopen("libdw.so.1", RTLD_NOW);
    if (!library)
        return pin_fail(err, PIN_SYSTEM, "%s; " CURE, dlerror());
    const char *missing = NULL;
#define FIND(name)                             \
    if (!(libdw.name = dlsym(library, #name))) \
        missing = #name;
    LIBDW_FUNCTIONS(FIND)
#undef FIND
    libdw.dwfl_frame_reg = dlsym(library, "dwfl_frame_reg");
    return missing ? pin_fail(err, PIN_SYSTEM, "libdw lacks %s; install a newer one", missing) : 0;
}
