#include "daemon/host/backend.h"

#include <string.h>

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

static hwloc_bitmap_t read_isolated(void)
{
    char list[32768]; /* for every other one of 8192 CPUs */
    pin_read_textf(list, sizeof list, "/sys/devices/system/cpu/isolated");
    *strchrnul(list, '\n') = '\0';
    return *list ? pin_set_parse(list, NULL) : NULL;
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
                                        foreign_scan, pin_set_online, read_isolated,
                                        keep_request};
    static const struct backend pretend = {"pretend core", false,        ENFORCEMENT_NONE,
                                           scan_nothing,   read_nothing, read_nothing,
                                           drop_masks};
    return topo->pretend ? &pretend : &real;
}
