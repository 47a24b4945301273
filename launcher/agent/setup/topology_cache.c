#include "launcher/agent/setup/topology_cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "libpin/client/rundir.h"

#define FILE_NAME "topology"

hwloc_topology_t topology_create(void)
{
    hwloc_topology_t topology = NULL;
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    hwloc_topology_init(&topology);
    /* That backend binds the caller to each CPU in turn. */
    hwloc_topology_set_components(must(topology), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    return topology;
}

char *topology_export(hwloc_topology_t topology)
{
    char *buffer;
    int length;
    if (hwloc_topology_export_xmlbuffer(topology, &buffer, &length, 0) < 0)
        return NULL;
    char *xml = xstrdup(buffer);
    hwloc_free_xmlbuffer(topology, buffer);
    return xml;
}

/* The file's first line, which differs whenever a search could find something else. The kernel
 * counts each CPU, memory block and device that comes or goes. NULL if it does not tell. */
static char *describe_state(void)
{
    char boot[64], events[32];
    struct stat mounts, sysfs;
    struct utsname host;
    if (pin_read_textf(boot, sizeof boot, "/proc/sys/kernel/random/boot_id") <= 0 ||
        pin_read_textf(events, sizeof events, "/sys/kernel/uevent_seqnum") <= 0 ||
        stat("/proc/self/ns/mnt", &mounts) < 0 || stat("/sys", &sysfs) < 0 || uname(&host) < 0)
        return NULL;
    return xformat(PIN_VERSION " %x %s %.36s %ju %ju %s", hwloc_get_api_version(), host.nodename,
                   boot, (uintmax_t)mounts.st_ino, (uintmax_t)sysfs.st_dev, events);
}

static char *search_host(void)
{
    hwloc_topology_t topology = topology_create();
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    setenv("HWLOC_ALLOW", "all", 1); /* unlike the flag, it leaves no trace of this cgroup */
    char *xml = hwloc_topology_load(topology) == 0 ? topology_export(topology) : NULL;
    unsetenv("HWLOC_ALLOW");
    hwloc_topology_destroy(topology);
    return xml;
}

static char *read_kept(int folder, const char *state)
{
    struct stat info;
    int fd = openat(folder, FILE_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool is_own = fd >= 0 && fstat(fd, &info) == 0 && info.st_uid == geteuid();
    size_t size = is_own ? (size_t)info.st_size : 0;
    char *text = xcalloc(size + 1, 1);
    bool is_current = size > strlen(state) && read(fd, text, size) == (ssize_t)size &&
                      strncmp(text, state, strlen(state)) == 0 && strstr(text, "</topology>");
    char *xml = is_current ? xstrdup(text + strlen(state)) : NULL;
    free(text);
    pin_close(&fd);
    return xml;
}

static void keep(int folder, const char *state, const char *xml)
{
    char *name = xformat(FILE_NAME ".%d", getpid());
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 &&
        (dprintf(fd, "%s%s", state, xml) < 0 || renameat(folder, name, folder, FILE_NAME) < 0))
        unlinkat(folder, name, 0);
    pin_close(&fd);
    free(name);
}

char *topology_cache_read(void)
{
    struct pin_rundir own = {.fd = -1};
    char *state = describe_state();
    bool can_keep = state && pin_rundir_open(&own, PIN_RUNDIR_OWN, NULL) == 0;
    char *xml = can_keep ? read_kept(own.fd, state) : NULL;
    if (!xml && (xml = search_host()) && can_keep)
        keep(own.fd, state, xml);
    pin_close(&own.fd);
    free(state);
    return xml;
}
