/* The linker puts each __wrap_NAME of stand_ins.c in the place of NAME. */
#pragma once

#include "tests/fuzz/fuzz.h"

extern struct stand_ins {
    bool in_target;     /* the fuzzer itself needs the real files */
    json_object *reply; /* to pin_call() */
} stand_ins;
