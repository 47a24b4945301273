/* What a program's file says about the libraries that it loads. */
#pragma once

#include "launcher/util/alloc.h"

/* The libraries that it names itself, such as "libmpi.so.40"; none for a script. The caller clears
 * the list. */
struct strings elf_needed(const char *path);

/* Whether one of those matches an extended pattern of fnmatch(). */
bool elf_needs(const char *path, const char *pattern);

/* Whether its dynamic symbols have this name among them, as that of a function which it calls. */
bool elf_names_symbol(const char *path, const char *name);

/* The folders in which it has them sought, with colons, or NULL. The caller frees the result. */
char *elf_runpath(const char *path);
