#include "launcher/util/elf.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/sys/base.h"

/* NULL unless the file has all of it. The caller frees it. */
static void *read_table(int fd, size_t size, size_t offset)
{
    enum { MOST = 16 << 20 };
    void *table = size > 0 && size <= MOST ? must(malloc(size)) : NULL;
    if (table && pread(fd, table, size, (off_t)offset) == (ssize_t)size)
        return table;
    free(table);
    return NULL;
}

static bool find_dynamic_section(int fd, ElfW(Shdr) * dynamic, ElfW(Shdr) * names)
{
    ElfW(Ehdr) header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    size_t count = header.e_shnum, at = 0;
    ElfW(Shdr) *sections = read_table(fd, count * sizeof *sections, header.e_shoff);
    while (sections && at < count && sections[at].sh_type != SHT_DYNAMIC)
        at++;
    bool found = sections && at < count && sections[at].sh_link < count;
    if (found) {
        *dynamic = sections[at];
        *names = sections[dynamic->sh_link];
    }
    free(sections);
    return found;
}

/* The texts of the dynamic section's entries that have this tag. */
static struct strings read_entries(const char *path, long tag)
{
    struct strings texts = {0};
    ElfW(Shdr) dynamic, names;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ElfW(Dyn) *entries = fd >= 0 && find_dynamic_section(fd, &dynamic, &names)
                             ? read_table(fd, dynamic.sh_size, dynamic.sh_offset)
                             : NULL;
    for (size_t i = 0; entries && i < dynamic.sh_size / sizeof *entries; i++) {
        if (entries[i].d_tag != tag)
            continue;
        char text[PATH_MAX] = "";
        if (pread(fd, text, sizeof text - 1, (off_t)(names.sh_offset + entries[i].d_un.d_val)) > 0)
            strings_add(&texts, text);
    }
    free(entries);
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
    ElfW(Shdr) dynamic, names;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char *table = fd >= 0 && find_dynamic_section(fd, &dynamic, &names)
                      ? read_table(fd, names.sh_size, names.sh_offset)
                      : NULL;
    bool found = table && memmem(table, names.sh_size, name, strlen(name) + 1);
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
