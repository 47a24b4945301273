#include "launcher/util/elf.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/sys/base.h"

static bool read_at(int fd, void *into, size_t size, size_t offset)
{
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool find_dynamic_section(int fd, ElfW(Shdr) * dynamic, ElfW(Shdr) * names)
{
    ElfW(Ehdr) header;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < header.e_shnum; i++) {
        if (!read_at(fd, dynamic, sizeof *dynamic, header.e_shoff + i * sizeof *dynamic))
            return false;
        if (dynamic->sh_type == SHT_DYNAMIC)
            return read_at(fd, names, sizeof *names,
                           header.e_shoff + dynamic->sh_link * sizeof *names);
    }
    return false;
}

/* The texts of the dynamic section's entries that have this tag. */
static struct strings read_entries(const char *path, long tag)
{
    struct strings texts = {0};
    ElfW(Shdr) dynamic, names;
    ElfW(Dyn) entry;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    size_t size = fd >= 0 && find_dynamic_section(fd, &dynamic, &names) ? dynamic.sh_size : 0;
    for (size_t at = 0; at < size && read_at(fd, &entry, sizeof entry, dynamic.sh_offset + at);
         at += sizeof entry) {
        if (entry.d_tag != tag)
            continue;
        char text[PATH_MAX] = "";
        if (pread(fd, text, sizeof text - 1, (off_t)(names.sh_offset + entry.d_un.d_val)) > 0)
            strings_add(&texts, text);
    }
    pin_close(&fd);
    return texts;
}

struct strings elf_needed(const char *path)
{
    return read_entries(path, DT_NEEDED);
}

bool elf_needs(const char *path, const char *pattern)
{
    struct strings needed = elf_needed(path);
    bool found = strings_match(&needed, pattern);
    strings_clear(&needed);
    return found;
}

bool elf_names_symbol(const char *path, const char *name)
{
    enum { MOST = 16 << 20 };
    ElfW(Shdr) dynamic, names = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    size_t size = fd >= 0 && find_dynamic_section(fd, &dynamic, &names) ? names.sh_size : 0;
    char *table = xcalloc(MIN(size, MOST) + 1, 1);
    bool found = size > 0 && size <= MOST && read_at(fd, table, size, names.sh_offset) &&
                 memmem(table, size, name, strlen(name) + 1);
    free(table);
    pin_close(&fd);
    return found;
}

char *elf_runpath(const char *path)
{
    struct strings found = read_entries(path, DT_RUNPATH);
    if (found.count == 0)
        found = read_entries(path, DT_RPATH);
    char *folders = found.count ? xstrdup(found.items[0]) : NULL;
    strings_clear(&found);
    return folders;
}
