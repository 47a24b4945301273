#include "libpin/topo/read.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Twice the CPUs that Linux can be built for. hwloc's time grows with their square times the
 * largest count, and reaches seconds for a flat machine of the second size. */
enum { MAX_SYNTHETIC_CPUS = 16384, MAX_FLAT_CPUS = 4096 };
enum { MAX_XML_MIB = 64 };

static int load_this_machine(hwloc_topology_t hwloc, struct pin_error *err)
{
    /* That backend binds the caller to each CPU in turn. */
    hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_set_flags(hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) < 0 ||
        hwloc_topology_load(hwloc) < 0)
        return pin_fail_errno(err, "cannot read this machine's topology");
    return 0;
}

/* The counts are the numbers that start a word or follow a colon. */
static int check_size(const char *description, struct pin_error *err)
{
    double ncpus = 1, largest = 1, flat = MAX_FLAT_CPUS;
    int depth = 0;
    char before = ' ';
    for (const char *at = description; *at; before = *at++) {
        depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        if (depth > 0 || isalnum((unsigned char)before) || !isdigit((unsigned char)*at))
            continue;
        double count = (double)strtoul(before == '-' ? at - 1 : at, NULL, 0);
        ncpus *= count;
        largest = MAX(largest, count);
    }
    if (ncpus > MAX_SYNTHETIC_CPUS)
        return pin_fail(err, PIN_INVALID, "the topology '%.200s' has more than %d CPUs",
                        description, MAX_SYNTHETIC_CPUS);
    if (ncpus * ncpus * largest > flat * flat * flat)
        return pin_fail(err, PIN_INVALID,
                        "the topology '%.200s' has too many objects side by side; divide them "
                        "among more packages or caches",
                        description);
    return 0;
}

static int load_synthetic(hwloc_topology_t hwloc, const char *description, struct pin_error *err)
{
    if (check_size(description, err) < 0)
        return -1;
    if (hwloc_topology_set_synthetic(hwloc, description) < 0 || hwloc_topology_load(hwloc) < 0)
        return pin_fail(err, PIN_INVALID,
                        "the topology '%.200s' is neither a file nor a description like "
                        "'pack:2 [numa] l3:1 core:6 pu:2'",
                        description);
    return 0;
}

/* hwloc's built-in parser takes neither a byte-order mark nor carriage returns. The byte to spare
 * at the end is no NUL, since hwloc before 2.10 gives it to libxml2, which may refuse that. */
static size_t tidy_xml(char *text, size_t length)
{
    size_t kept = 0;
    for (size_t i = pin_bom_length(text, length); i < length; i++) {
        if (text[i] != '\r')
            text[kept++] = text[i];
        else if (i + 1 == length || text[i + 1] != '\n')
            text[kept++] = '\n';
    }
    text[kept] = '\n';
    return kept;
}

static int load_xml(hwloc_topology_t hwloc, const char *path, struct pin_error *err)
{
    size_t most = (size_t)MAX_XML_MIB << 20;
    char *text = malloc(most + 1);
    if (!text)
        return pin_fail_memory(err);
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, most + 1, file) : 0;
    int result = 0;
    if (!file || ferror(file))
        result = pin_fail(err, PIN_INVALID, "cannot read the topology '%.200s': %s", path,
                          strerror(errno));
    else if (length > most)
        result = pin_fail(err, PIN_INVALID, "the topology '%.200s' is larger than %d MiB", path,
                          MAX_XML_MIB);
    else if (hwloc_topology_set_xmlbuffer(hwloc, text, (int)tidy_xml(text, length) + 1) < 0 ||
             hwloc_topology_load(hwloc) < 0)
        result = pin_fail(err, PIN_INVALID,
                          "the topology '%.200s' is not XML that hwloc " HWLOC_VERSION
                          " can read; write it with 'lstopo --of xml'",
                          path);
    if (file)
        fclose(file);
    free(text);
    return result;
}

static int load_any(hwloc_topology_t hwloc, const char *description, struct pin_error *err)
{
    if (!description)
        return load_this_machine(hwloc, err);
    if (strchr(description, '/') || strstr(description, ".xml") || access(description, F_OK) == 0)
        return load_xml(hwloc, description, err);
    return load_synthetic(hwloc, description, err);
}

hwloc_topology_t pin_hwloc_read(const char *description, bool with_devices, struct pin_error *err)
{
    hwloc_topology_t hwloc;
    if (hwloc_topology_init(&hwloc) < 0) {
        pin_fail_memory(err);
        return NULL;
    }
    if (with_devices)
        hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (load_any(hwloc, description, err) == 0)
        return hwloc;
    if (err)
        pin_make_printable(err->text);
    hwloc_topology_destroy(hwloc);
    return NULL;
}
