/* For a program that has hwloc linked in, so that it need not load libudev. hwloc asks udev only
 * about disks, and reads udev's files itself when udev_new() fails. It then calls nothing else. */

#include <stddef.h>

void *udev_new(void);

void *udev_new(void)
{
    return NULL;
}

void *udev_unref(void) __attribute__((alias("udev_new")));
void *udev_device_new_from_subsystem_sysname(void) __attribute__((alias("udev_new")));
void *udev_device_get_property_value(void) __attribute__((alias("udev_new")));
void *udev_device_unref(void) __attribute__((alias("udev_new")));
