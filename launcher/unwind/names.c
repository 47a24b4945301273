#include "launcher/unwind/names.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/value.h"

enum { LONG_NAME = 60 };

/* NULL if it is not of C++, or that language's library is not here. */
static char *demangle_cxx(const char *symbol)
{
    static char *(*demangle)(const char *, char *, size_t *, int *);
    if (strncmp(symbol, "_Z", 2) != 0)
        return NULL;
    void *library = demangle ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        demangle = dlsym(library, "__cxa_demangle");
    return demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;
}

static void drop_parameters(char *name)
{
    int depth = 0;
    for (char *at = strrchr(name, ')'); at && at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0) {
            *at = '\0';
            return;
        }
    }
}

static void drop_template_arguments(char *name)
{
    char *to = name;
    int depth = 0;
    for (const char *from = name; *from; from++) {
        depth -= *from == '>' && depth > 0;
        if (depth == 0)
            *to++ = *from;
        depth += *from == '<';
    }
    *to = '\0';
}

/* gfortran writes __MODULE_MOD_NAME, Intel's compilers MODULE_mp_NAME_, and flang _QMMODULEPNAME.
 */
static char *demangle_fortran(const char *symbol)
{
    static const struct {
        const char *pattern, *before, *between, *after;
    } forms[] = {{"__+([a-z0-9_])_MOD_*", "__", "_MOD_", ""},
                 {"[a-z]*([a-z0-9_])_mp_+([a-z0-9_])_", "", "_mp_", "_"},
                 {"_QM+([a-z0-9_])P*", "_QM", "P", ""}};
    for (size_t i = 0; i < PIN_COUNT(forms); i++) {
        if (fnmatch(forms[i].pattern, symbol, FNM_EXTMATCH) != 0)
            continue;
        const char *module = symbol + strlen(forms[i].before);
        const char *end = strstr(module, forms[i].between), *name = end + strlen(forms[i].between);
        return xformat("%.*s::%.*s", (int)(end - module), module,
                       (int)(strlen(name) - strlen(forms[i].after)), name);
    }
    return NULL;
}

bool name_has_scope(const char *symbol)
{
    char *name = demangle_cxx(symbol) ?: demangle_fortran(symbol);
    bool has_scope = name != NULL;
    free(name);
    return has_scope;
}

/* After a dot comes the kind of copy that the compiler has made, and after an @ a version. */
char *name_demangle(const char *symbol)
{
    char *plain = must(strndup(symbol, strcspn(symbol, "@.") ?: strlen(symbol)));
    char *name = demangle_cxx(plain);
    if (name) {
        drop_parameters(name);
        if (strlen(name) > LONG_NAME && !strstr(name, "operator<"))
            drop_template_arguments(name);
    } else if (!(name = demangle_fortran(plain))) {
        return plain;
    }
    free(plain);
    return name;
}

static void drop_suffix(char *name, const char *suffix)
{
    size_t length = strlen(name), its_length = strlen(suffix);
    if (length > its_length && strcmp(name + length - its_length, suffix) == 0)
        name[length - its_length] = '\0';
}

char *name_of_mpi_call(const char *name)
{
    static const char *const suffixes[] = {"_", "_", "_large", "_f08ts", "_f08", "_f"};
    const char *rest = after_prefix(name, "mpi_") ?: after_prefix(name, "pmpi_");
    if (!rest && fnmatch("ompi_*_f", name, 0) == 0)
        rest = after_prefix(name, "ompi_");
    if (!rest)
        return NULL;
    char *call = xformat("MPI_%s", rest), *own = call + strlen("MPI_");
    for (char *at = own; *at; at++)
        *at = (char)(at == own ? toupper : tolower)((unsigned char)*at);
    for (size_t i = 0; i < PIN_COUNT(suffixes); i++)
        drop_suffix(own, suffixes[i]);
    return call;
}

char *name_of_runtime_call(const char *name)
{
    return xstrdup(after_prefix(name, "__libc_") ?: after_prefix(name, "_IO_") ?: name + strspn(name, "_"));
}
