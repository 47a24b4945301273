#include "libpin/topo/kfd.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* `key` has the newline before it and the space after it. */
static unsigned long long property(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

bool pin_kfd_read_node(const char *root, unsigned number, struct pin_kfd_node *node)
{
    char folder[PATH_MAX], text[4096] = "\n";
    snprintf(folder, sizeof folder, "%s" PIN_KFD_FOLDER "/topology/nodes/%u", root, number);
    if (access(folder, F_OK) < 0)
        return false;
    *node = (struct pin_kfd_node){.kind = PIN_KFD_WITHHELD};
    if (pin_read_textf(text + 1, sizeof text - 1, "%s/properties", folder) <= 0)
        return true;
    node->kind = property(text, "\nsimd_count ") > 0 ? PIN_KFD_GPU : PIN_KFD_CPU;
    node->unique_id = property(text, "\nunique_id ");
    node->render_minor = property(text, "\ndrm_render_minor ");
    unsigned long long location = property(text, "\nlocation_id ");
    snprintf(node->address.text, sizeof node->address.text, "%04llx:%02llx:%02llx.%llx",
             property(text, "\ndomain "), location >> 8, location >> 3 & 31, location & 7);
    return true;
}
