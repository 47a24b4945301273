/* The time of day, by which events on different hosts are put in order. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t pin_microseconds_of_day(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}
