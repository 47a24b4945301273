/* For a program that has hwloc linked in, so that it need not load libudev. hwloc asks udev only
 * about disks, and reads udev's files itself when udev_new() fails. It then calls nothing else. */

#include <stddef.h>

#define STUB(name) void *name(void) __attribute__((alias("udev_new")))

void *udev_new(void);

void *udev_new(void)
{
    return NULL;
}

STUB(udev_unref);
STUB(udev_device_new_from_subsystem_sysname);
STUB(udev_device_get_property_value);
STUB(udev_device_unref);
