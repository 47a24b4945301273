/* The nodes of KFD, the compute driver of AMD's GPUs. /sys is sought under `root`. */
#pragma once

#include "libpin/topo/topo.h"

#define PIN_KFD_FOLDER "/sys/class/kfd/kfd"

struct pin_kfd_node {
    enum { PIN_KFD_CPU, PIN_KFD_GPU, PIN_KFD_WITHHELD /* by a device cgroup */ } kind;
    struct pin_device_name address;
    unsigned long long unique_id;
    unsigned long long render_minor; /* its device is /dev/dri/renderD with this number */
};

/* False after the last one: they are numbered without gaps. */
bool pin_kfd_read_node(const char *root, unsigned number, struct pin_kfd_node *node);
