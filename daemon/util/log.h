/* The daemon's log is its stderr. */
#pragma once

#include <stdio.h>

#define LOG(format, ...) fprintf(stderr, "pind: " format "\n", ##__VA_ARGS__)
