#include "launcher/mpi/features.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "launcher/util/elf.h"
#include "launcher/util/value.h"

#define HWLOC_2 "libhwloc.so.15"

bool features_has_text(const char *path, const char *text)
{
    struct stat info = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    size_t size = fd >= 0 && fstat(fd, &info) == 0 ? (size_t)info.st_size : 0;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    pin_close(&fd);
    if (bytes == MAP_FAILED)
        return false;
    bool found = memmem(bytes, size, text, strlen(text));
    munmap(bytes, size);
    return found;
}

/* Whether anything matches, relative to the folder that `path` is in, or ends with. */
static bool has_beside(const char *path, const char *pattern)
{
    glob_t found;
    char *whole = xformat("%.*s%s", (int)(basename(path) - path), path, pattern);
    bool has = glob(whole, GLOB_BRACE, NULL, &found) == 0;
    globfree(&found);
    free(whole);
    return has;
}

/* psm3 has a layer for sockets since libfabric 1.15, the first to have this variable. */
bool features_ofi_needs_no_card(const struct installation *mpi, const struct strings *env)
{
    char *ofi = installation_dependency(mpi, env, "libfabric.so.1");
    bool may = !ofi || has_beside(ofi, "{.,libfabric}/libpsm3-fi.so") ||
               features_has_text(ofi, "PSM3_HAL");
    free(ofi);
    return may;
}

bool features_ucx_has_grace(const struct installation *mpi, const struct strings *env)
{
    if (!mpi->library || !elf_needs(mpi->library, "libuc[ps].so.0"))
        return false;
    char *ucs = installation_dependency(mpi, env, "libucs.so.0");
    bool has = ucs && features_has_text(ucs, "BISTRO_GRACE_DURATION");
    free(ucs);
    return has;
}

bool features_hwloc_asks_gpus(const struct installation *mpi, const struct strings *env)
{
    if (!mpi->library || !elf_needs(mpi->library, HWLOC_2))
        return true;
    char *hwloc = installation_dependency(mpi, env, HWLOC_2);
    bool may = !hwloc || has_beside(hwloc, "hwloc/hwloc_{cuda,nvml,opencl,rsmi,levelzero,gl}.so") ||
               elf_needs(hwloc, "lib@(cuda*|nvidia-ml|OpenCL|*_smi*|ze_loader|XNVCtrl).so*");
    free(hwloc);
    return may;
}

bool features_searches_host(const struct installation *mpi)
{
    return mpi->library && !installation_is_open_mpi(mpi) && elf_needs(mpi->library, HWLOC_2) &&
           elf_names_symbol(mpi->library, "hwloc_topology_load") && /* unlike mere bindings */
           !elf_names_symbol(mpi->library, "hwloc_topology_set_xml");
}

bool features_has_only_own_providers(const struct installation *mpi, const char *path)
{
    struct strings folders = split(path, ":");
    bool has_own = false, has_other = false;
    for (size_t i = 0; i < folders.count; i++) {
        char *real = realpath(folders.items[i], NULL), *inside = xformat("%s/", real ?: "");
        const char *rest = real ? after_prefix(inside, mpi->prefix) : NULL;
        if (rest && *rest == '/')
            has_own |= has_beside(inside, "libtcp-fi.so");
        else
            has_other |= *folders.items[i] != '/' || (real && has_beside(inside, "*-fi.so"));
        free(inside);
        free(real);
    }
    strings_clear(&folders);
    return has_own && !has_other;
}
