#include "launcher/agent/setup/topology.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/agent/setup/topology_cache.h"
#include "launcher/agent/setup/tuning.h"

static const char *whole_xml(void)
{
    static char *xml;
    if (!xml && !tuning_has_own_topology(&(struct strings){0}))
        xml = topology_cache_read();
    return xml;
}

static hwloc_topology_t load_within_cpuset(const char *xml)
{
    hwloc_topology_t topology = topology_create();
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                           HWLOC_TOPOLOGY_FLAG_THISSYSTEM_ALLOWED_RESOURCES);
    if (hwloc_topology_set_xmlbuffer(topology, xml, (int)strlen(xml) + 1) == 0 &&
        hwloc_topology_load(topology) == 0)
        return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

static struct {
    hwloc_topology_t topology;
    bool has_devices; /* or no rank is given it */
} host;

hwloc_topology_t topology_of_host(void)
{
    if (host.topology)
        return host.topology;
    const char *xml = whole_xml();
    host.has_devices = xml && (host.topology = load_within_cpuset(xml));
    if (!host.has_devices)
        hwloc_topology_load(host.topology = topology_create());
    return host.topology;
}

const char *topology_xml(void)
{
    static char *xml;
    if (!xml && topology_of_host() && host.has_devices)
        xml = topology_export(host.topology);
    return xml;
}

/* Returns the path, or NULL. */
static char *write_file(const char *folder, const char *name, const char *xml)
{
    char *path = xformat("%s/%s", folder, name);
    int fd = xml ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644) : -1;
    bool is_written = fd >= 0 && write(fd, xml, strlen(xml)) == (ssize_t)strlen(xml);
    pin_close(&fd);
    if (is_written)
        return path;
    free(path);
    return NULL;
}

const char *topology_file_in(const char *folder)
{
    static char *path;
    return path ?: (path = write_file(folder, "topology.xml", topology_xml()));
}

const char *topology_whole_file_in(const char *folder)
{
    static char *path;
    return path ?: (path = write_file(folder, "host.xml", whole_xml()));
}
