#include "launcher/unwind/objects.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launcher/util/alloc.h"

#define DELETED " (deleted)"

static struct object *objects;

static enum object_kind kind_of(const char *name)
{
    static const char *const mpi[] = {
        "libmpi?(ch|fort|chfort|cxx|chcxx|_abi|_mpifh|_usempi*|_cxx|_mt|_cray|_gnu*|_intel)[.-]*",
        "liboshmem.*"};
    static const char *const runtime[] = {
        "\\[vdso\\]",
        "ld?(64)[-.]*",
        "lib@(c|m|mvec|dl|rt|pthread|gcc_s|stdc++|c++|c++abi|[atl]san|ubsan)[-.]*",
        "lib@(gomp|omp|iomp5|gfortran|quadmath|ifcore*|imf|svml|intlc|tbb)[-.]*",
        "lib@(open-pal|open-rte|pmix|event*|uc[mpst]|uct_*|ucs_*|fabric|*-fi|psm*|ibverbs)[-.]*",
        "?(lib)mca_*",
        "lib@(openblas*|blas|lapack|blis|mkl_*|fftw3*|cuda|cudart|nccl|amdhip64|hsa-*)[-.]*"};
    if (pin_matches_any(mpi, PIN_COUNT(mpi), name))
        return OBJECT_MPI;
    return pin_matches_any(runtime, PIN_COUNT(runtime), name) ? OBJECT_RUNTIME : OBJECT_OWN;
}

static struct object *find_object(const char *path, uint64_t inode)
{
    for (struct object *object = objects; object; object = object->next) {
        if (object->inode == inode && strcmp(object->path, path) == 0)
            return object;
    }
    const char *name = basename(path), *deleted = strstr(name, DELETED);
    struct object *object = xcalloc(1, sizeof *object);
    *object = (struct object){
        .path = xstrdup(path),
        .name = must(strndup(name, deleted ? (size_t)(deleted - name) : strlen(name))),
        .inode = inode,
        .kind = kind_of(name),
        .fd = -1,
        .next = objects};
    return objects = object;
}

/* Takes a line of /proc/PID/maps. Shared mappings are data, of which MPI libraries have many. */
static void add_range(struct address_space *space, const char *line, const char *program)
{
    struct file_range range;
    char mode[5];
    uint64_t inode;
    int path_at = 0;
    sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &range.start,
           &range.end, mode, &range.offset, &inode, &path_at);
    const char *path = line + path_at;
    if (!path_at || mode[3] == 's' || (*path != '/' && strcmp(path, "[vdso]") != 0))
        return;
    size_t count = space->nmappings;
    if (count == 0 || strcmp(space->mappings[count - 1].object->path, path) != 0) {
        space->mappings = xgrow(space->mappings, count, sizeof *space->mappings);
        space->mappings[space->nmappings++] = (struct mapping){
            space, find_object(path, inode), range.start, .is_program = strcmp(path, program) == 0};
    }
    struct mapping *mapping = &space->mappings[space->nmappings - 1];
    mapping->ranges = xgrow(mapping->ranges, mapping->nranges, sizeof range);
    mapping->ranges[mapping->nranges++] = range;
    mapping->end = range.end;
    mapping->has_code |= mode[2] == 'x';
    if (mapping->is_program)
        mapping->object->kind = OBJECT_OWN;
    space->has_mpi |= mapping->object->kind == OBJECT_MPI;
}

void address_space_load(struct address_space *space)
{
    char path[32], program[PATH_MAX], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/exe", space->thread);
    ssize_t length = readlink(path, program, sizeof program - 1);
    program[MAX(length, 0)] = '\0';
    snprintf(path, sizeof path, "/proc/%d/maps", space->thread);
    FILE *maps = fopen(path, "re");
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        *strchrnul(line, '\n') = '\0';
        add_range(space, line, program);
    }
    free(line);
    if (maps)
        fclose(maps);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    for (size_t i = 0; i < space->nmappings; i++) {
        const struct mapping *mapping = &space->mappings[i];
        if (mapping->has_code && address >= mapping->start && address < mapping->end)
            return mapping;
    }
    return NULL;
}

bool address_space_read(const struct address_space *space, uint64_t address, void *bytes,
                        size_t size)
{
    return pread(space->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/* As much of a file as is mapped: enough to unwind, and for the names that it exports. */
static int copy_from_memory(const struct mapping *mapping)
{
    int fd = memfd_create("object", MFD_CLOEXEC);
    char page[4096];
    for (size_t i = mapping->nranges; fd >= 0 && i-- > 0;) {
        const struct file_range *range = &mapping->ranges[i];
        for (uint64_t at = 0; at < range->end - range->start; at += sizeof page) {
            if (!address_space_read(mapping->space, range->start + at, page, sizeof page))
                break;
            if (range->offset + at == 0) { /* the table of sections is not mapped */
                memset(page + offsetof(Elf64_Ehdr, e_shoff), 0, sizeof(Elf64_Off));
                memset(page + offsetof(Elf64_Ehdr, e_shnum), 0, 2 * sizeof(Elf64_Half));
            }
            if (pwrite(fd, page, sizeof page, (off_t)(range->offset + at)) < 0)
                break;
        }
    }
    return fd;
}

/* The process may be in a container, and its files may have been rebuilt since it started. */
static int open_object(const struct mapping *mapping)
{
    const char *path = mapping->object->path;
    char *its_path = mapping->is_program ? xformat("/proc/%d/exe", mapping->space->thread)
                                         : xformat("/proc/%d/root%s", mapping->space->thread, path);
    int fd = open(its_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    free(its_path);
    if (fd < 0 && *path == '/')
        fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 ? fd : copy_from_memory(mapping);
}

static int find_elf(Dwfl_Module *module, void **userdata, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf)
{
    (void)module, (void)name, (void)base, (void)elf;
    const struct mapping *mapping = *userdata;
    struct object *object = mapping->object;
    if (object->fd < 0)
        object->fd = open_object(mapping);
    if (object->fd < 0)
        return -1;
    *path = xstrdup(object->path);
    return dup(object->fd);
}

static int find_no_debuginfo(Dwfl_Module *module, void **userdata, const char *name,
                             Dwarf_Addr base, const char *path, const char *link, GElf_Word crc,
                             char **found)
{
    (void)module, (void)userdata, (void)name, (void)base, (void)path, (void)link, (void)crc;
    (void)found;
    return -1;
}

static const Dwfl_Callbacks without_debuginfo = {.find_elf = find_elf,
                                                 .find_debuginfo = find_no_debuginfo};

static Dwfl_Module *report(Dwfl *session, const struct mapping *mapping)
{
    Dwfl_Module *module = must(
        libdw.dwfl_report_module(session, mapping->object->name, mapping->start, mapping->end));
    void **userdata;
    libdw.dwfl_module_info(module, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
    *userdata = (void *)mapping;
    return module;
}

Dwfl *address_space_session(const struct address_space *space)
{
    Dwfl *session = must(libdw.dwfl_begin(&without_debuginfo));
    for (size_t i = 0; i < space->nmappings; i++) {
        if (space->mappings[i].has_code)
            report(session, &space->mappings[i]);
    }
    libdw.dwfl_report_end(session, NULL, NULL);
    return session;
}

Dwfl_Module *mapping_module(const struct mapping *mapping)
{
    static Dwfl_Callbacks with_debuginfo = {.find_elf = find_elf};
    struct object *object = mapping->object;
    if (object->module)
        return object->module;
    with_debuginfo.find_debuginfo = libdw.dwfl_standard_find_debuginfo;
    Dwfl *session =
        must(libdw.dwfl_begin(object->kind == OBJECT_OWN ? &with_debuginfo : &without_debuginfo));
    object->module = report(session, mapping);
    object->base = mapping->start;
    libdw.dwfl_report_end(session, NULL, NULL);
    return object->module;
}
