#include "launcher/unwind/source.h"

#include <dwarf.h>
#include <search.h>
#include <stdlib.h>

#include "launcher/unwind/names.h"
#include "launcher/util/alloc.h"

struct search {
    Dwarf_Die *unit;
    Dwarf_Addr address; /* as the unit has it */
    struct source *source;
};

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    return libdw.dwarf_formstring(libdw.dwarf_attr_integrate(die, name, &(Dwarf_Attribute){0}));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Word number = 0;
    libdw.dwarf_formudata(libdw.dwarf_attr_integrate(die, name, &(Dwarf_Attribute){0}), &number);
    return number;
}

static char *function_name(Dwarf_Die *die)
{
    const char *symbol = text_of(die, DW_AT_linkage_name), *plain = text_of(die, DW_AT_name);
    if (symbol && name_has_scope(symbol))
        return name_demangle(symbol);
    return xstrdup_unless_empty(plain);
}

/* The symbol has a scope where the entry of a static function has none. */
static void enter_function(struct search *search, Dwarf_Die *die, bool is_named)
{
    char *name = is_named ? NULL : function_name(die);
    if (name) {
        free(search->source->lines->function);
        search->source->lines->function = name;
    }
}

static void enter_inlined(struct search *search, Dwarf_Die *die)
{
    struct source *source = search->source;
    struct source_line *caller = &source->lines[source->count - 1];
    Dwarf_Files *files;
    if (libdw.dwarf_getsrcfiles(search->unit, &files, NULL) == 0)
        caller->file = libdw.dwarf_filesrc(files, number_of(die, DW_AT_call_file), NULL, NULL);
    caller->line = (int)number_of(die, DW_AT_call_line);
    source->lines = xgrow(source->lines, source->count, sizeof *source->lines);
    source->lines[source->count++].function = function_name(die);
}

/* A function may be described inside one that does not hold its code: Fortran's internal
 * procedures, lambdas and OpenMP's regions are. dwarf_getscopes() misses those. */
static bool search_below(struct search *search, Dwarf_Die *parent, bool is_named)
{
    Dwarf_Die die;
    for (int end = libdw.dwarf_child(parent, &die); !end; end = libdw.dwarf_siblingof(&die, &die)) {
        int tag = libdw.dwarf_tag(&die);
        bool is_code = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool holds = is_code && libdw.dwarf_haspc(&die, search->address) > 0;
        if (holds && tag == DW_TAG_subprogram)
            enter_function(search, &die, is_named);
        else if (holds)
            enter_inlined(search, &die);
        if (search_below(search, &die, is_named) || holds)
            return true;
    }
    return false;
}

/* clang writes no index of addresses, without which libdw finds no unit before version 0.191. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = libdw.dwfl_module_addrdie(module, address, bias);
    if (unit && libdw.dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = libdw.dwfl_module_nextcu(module, unit, bias));) {
        if (libdw.dwarf_haspc(unit, address - *bias) > 0)
            break;
    }
    return unit;
}

static void add_lines(struct source *source, Dwfl_Module *module, Dwarf_Addr address, bool is_named)
{
    Dwarf_Addr bias;
    struct search search = {find_unit(module, address, &bias), .source = source};
    if (!search.unit)
        return;
    search.address = address - bias;
    search_below(&search, search.unit, is_named);
    struct source_line *innermost = &source->lines[source->count - 1];
    Dwarf_Line *line = libdw.dwarf_getsrc_die(search.unit, search.address);
    if (line && libdw.dwarf_lineno(line, &innermost->line) == 0)
        innermost->file = libdw.dwarf_linesrc(line, NULL, NULL);
}

static void look_up(struct source *source, const struct mapping *mapping)
{
    Dwfl_Module *module = mapping_module(mapping);
    Dwarf_Addr address = mapping->object->base + source->address;
    GElf_Sym entry;
    const char *symbol =
        libdw.dwfl_module_addrinfo(module, address, &source->offset, &entry, NULL, NULL, NULL);
    if (symbol && source->offset >= entry.st_size) /* only the last label before it */
        symbol = NULL;
    source->lines = xgrow(NULL, source->count++, sizeof *source->lines);
    source->lines->function = symbol ? name_demangle(symbol) : NULL;
    if (mapping->object->kind == OBJECT_OWN)
        add_lines(source, module, address, symbol && name_has_scope(symbol));
}

static int compare_addresses(const void *a, const void *b)
{
    return PIN_COMPARE(((const struct source *)a)->address, ((const struct source *)b)->address);
}

const struct source *source_at(const struct mapping *mapping, uint64_t address)
{
    struct source *source = xcalloc(1, sizeof *source);
    source->address = address - mapping->start;
    struct source **known = must(tsearch(source, &mapping->object->sources, compare_addresses));
    if (*known == source)
        look_up(source, mapping);
    else
        free(source);
    return *known;
}
