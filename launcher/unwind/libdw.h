/* elfutils' libdw, which is loaded only by the unwinder. */
#pragma once

#include <elfutils/libdwfl.h>

#include "libpin/sys/base.h"

/* clang-format off */
#define LIBDW_FUNCTIONS(X) \
    X(dwfl_begin) X(dwfl_end) X(dwfl_report_module) X(dwfl_report_end) X(dwfl_module_info) \
    X(dwfl_standard_find_debuginfo) X(dwfl_attach_state) X(dwfl_getthread_frames) \
    X(dwfl_thread_state_registers) X(dwfl_thread_state_register_pc) X(dwfl_frame_pc) \
    X(dwfl_module_addrinfo) X(dwfl_module_addrdie) X(dwfl_module_nextcu) \
    X(dwarf_haspc) X(dwarf_child) X(dwarf_siblingof) X(dwarf_tag) X(dwarf_attr_integrate) \
    X(dwarf_formstring) X(dwarf_formudata) X(dwarf_getsrc_die) X(dwarf_linesrc) X(dwarf_lineno) \
    X(dwarf_getsrcfiles) X(dwarf_filesrc)
/* clang-format on */

extern struct libdw {
#define MEMBER(name) __typeof__(name) *(name);
    LIBDW_FUNCTIONS(MEMBER)
#undef MEMBER
    int (*dwfl_frame_reg)(Dwfl_Frame *, unsigned, Dwarf_Word *); /* NULL before version 0.188 */
} libdw;

int libdw_load(struct pin_error *err);
