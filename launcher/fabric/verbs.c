#include "launcher/fabric/verbs.h"

#include <dlfcn.h>

int verbs_load(struct verbs *verbs, struct pin_error *err)
{
    if (!dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL))
        return pin_fail(err, PIN_SYSTEM, "%s: install libibverbs (rdma-core)", dlerror());
    /* Searches as the linker would, so that preloaded tracers see the calls. */
    const char *missing = NULL;
#define FIND(name)                                          \
    if (!(verbs->name = dlsym(RTLD_DEFAULT, "ibv_" #name))) \
        missing = "ibv_" #name;
    VERBS_FUNCTIONS(FIND)
#undef FIND
    if (missing)
        return pin_fail(err, PIN_SYSTEM, "libibverbs lacks %s: install a newer one", missing);
    return 0;
}
