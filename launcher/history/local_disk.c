#include "launcher/history/local_disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libpin/sys/base.h"

/* Fails unless the kernel has every part of the path in its cache. */
static int open_cached(const char *path)
{
#ifdef SYS_openat2
    enum { CACHED = 0x20 };
    struct {
        uint64_t flags, mode, resolve;
    } how = {.flags = O_PATH | O_CLOEXEC, .resolve = CACHED};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
#else
    (void)path;
    return -1;
#endif
}

/* statfs() would ask the server. A file system without a block device has the major number 0. */
bool is_on_local_disk(const char *path)
{
    struct statx info;
    int fd = open_cached(path);
    bool is_local = fd >= 0 && statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &info) == 0 &&
                    info.stx_dev_major != 0;
    pin_close(&fd);
    return is_local;
}
