/* The programs and libraries that processes have mapped. Each is read once for all processes, and
 * lasts until the unwinder exits. */
#pragma once

#include "launcher/unwind/libdw.h"

enum object_kind {
    OBJECT_OWN,     /* the user's program, or a library that may be part of it */
    OBJECT_RUNTIME, /* of the system, a compiler, or a well-known package */
    OBJECT_MPI,
};

struct object {
    char *path;
    const char *name; /* without its folder */
    uint64_t inode;
    enum object_kind kind;
    int fd;              /* -1 until it is needed */
    Dwfl_Module *module; /* for symbols, at `base`; NULL until it is needed */
    uint64_t base;
    void *sources; /* what source.c has looked up */
    struct object *next;
};

/* An object in one process. */
struct mapping {
    const struct address_space *space;
    struct object *object;
    uint64_t start, end;
    struct file_range {
        uint64_t start, end, offset;
    } * ranges;
    size_t nranges;
    bool has_code, is_program;
};

struct address_space {
    pid_t thread; /* any that is alive */
    int memory;   /* its /proc/PID/mem */
    struct mapping *mappings;
    size_t nmappings;
    bool has_mpi;
};

/* Set the first two fields, and zero the rest. It must not move afterwards. */
void address_space_load(struct address_space *space);

const struct mapping *address_space_find(const struct address_space *space,
                                         uint64_t address); /* or NULL */
bool address_space_read(const struct address_space *space, uint64_t address, void *bytes,
                        size_t size);

/* For unwinding, which reads no separate debugging files. The caller ends the session. */
Dwfl *address_space_session(const struct address_space *space);

/* For symbols and lines. Sets mapping->object->base. */
Dwfl_Module *mapping_module(const struct mapping *mapping);
