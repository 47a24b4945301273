#include "daemon/host/backend.h"

static void keep_request(struct pin_request *request)
{
    (void)request;
}

static int scan_nothing(struct foreign *foreign, pid_t client, struct pin_error *err)
{
    (void)foreign, (void)client, (void)err;
    return 0;
}

static hwloc_bitmap_t read_nothing(void)
{
    return NULL;
}

/* The client's masks are of the real machine. */
static void drop_masks(struct pin_request *request)
{
    hwloc_bitmap_free(request->allowed);
    hwloc_bitmap_free(request->allowed_mems);
    request->allowed = request->allowed_mems = NULL;
}

const struct backend *backend_for(const struct pin_topo *topo)
{
    static const struct backend real = {"core",       true,           ENFORCEMENT_AFFINITY,
                                        foreign_scan, pin_set_online, keep_request};
    static const struct backend pretend = {"pretend core", false,        ENFORCEMENT_NONE,
                                           scan_nothing,   read_nothing, drop_masks};
    return topo->pretend ? &pretend : &real;
}
