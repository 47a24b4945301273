#include "launcher/agent/setup/topology.h"

#include <stdlib.h>

#include "launcher/util/alloc.h"

hwloc_topology_t topology_of_host(void)
{
    static hwloc_topology_t topology;
    if (!topology) {
        setenv("HWLOC_PLUGINS_PATH", "", 1);
        hwloc_topology_init(&topology);
        hwloc_topology_set_components(must(topology), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      "x86");
        hwloc_topology_load(topology);
    }
    return topology;
}

const char *topology_xml(void)
{
    static char *xml;
    int length;
    if (!xml && hwloc_topology_export_xmlbuffer(topology_of_host(), &xml, &length, 0) < 0)
        return NULL;
    return xml;
}

const char *topology_file_in(const char *folder)
{
    static char *path;
    static bool written;
    if (!path) {
        path = xformat("%s/topology.xml", folder);
        written = hwloc_topology_export_xml(topology_of_host(), path, 0) == 0;
    }
    return written ? path : NULL;
}
