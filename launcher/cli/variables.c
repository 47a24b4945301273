#include "launcher/cli/variables.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/cli/library.h"
#include "launcher/cli/options.h"

/* How the names in the tables start, and the other spellings that they stand for. */
static const struct {
    const char *typed, *in_table;
} prefixes[] = {
    {"PRTE_MCA_prte_", "OMPI_MCA_orte_"},
    {"OMPI_MCA_prte_", "OMPI_MCA_orte_"},
    {"PRTE_MCA_plm_ssh_", "OMPI_MCA_plm_rsh_"},
    {"OMPI_MCA_plm_ssh_", "OMPI_MCA_plm_rsh_"},
    {"PRTE_MCA_", "OMPI_MCA_"},
    {"OMPI_MCA_", "OMPI_MCA_"},
    {"MVP_", "MV2_"},
    {"MV2_", "MV2_"},
    {"I_MPI_", "I_MPI_"},
    {"HYDRA_", "HYDRA_"},
    {"MPIEXEC_", "MPIEXEC_"},
    {"PIN_", "PIN_"},
};

/* A variable that may be a launcher's. */
struct setting {
    char *name, *value;
    char *name_in_table;
};

struct settings {
    struct setting *items;
    size_t count;
};

const char *variable_value(const struct parser *p, const char *name)
{
    const char *value = NULL;
    for (enum layer layer = LAYERS; !value && layer-- > 0;)
        value = env_get(&p->layers[layer], name);
    return value;
}

/* As in Open MPI, "~/" at the start of a key's value is the home folder. */
static char *expand_home(const struct parser *p, const char *name, const char *value)
{
    const char *home = env_get(&p->layers[LAYER_INHERITED], "HOME");
    bool expands = home && strstr(name, "_MCA_") && after_prefix(value, "~/");
    return expands ? xformat("%s%s", home, value + 1) : xstrdup(value);
}

/* Skips a variable that a stronger layer has too. */
static void add_setting(struct settings *settings, const struct parser *p, const char *assignment,
                        size_t prefix)
{
    size_t length = strcspn(assignment, "=");
    char *name = must(strndup(assignment, length));
    if (variable_value(p, name) != assignment + length + 1) {
        free(name);
        return;
    }
    settings->items = xgrow(settings->items, settings->count, sizeof *settings->items);
    settings->items[settings->count++] = (struct setting){
        name, expand_home(p, name, assignment + length + 1),
        xformat("%s%s", prefixes[prefix].in_table, name + strlen(prefixes[prefix].typed))};
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct setting *)a)->name, ((const struct setting *)b)->name);
}

/* Sorted, so that of two spellings the newer comes last and wins. */
static struct settings collect(const struct parser *p, const struct strings *layer)
{
    struct settings settings = {0};
    for (size_t i = 0; i < layer->count; i++) {
        for (size_t n = 0; n < PIN_COUNT(prefixes); n++) {
            if (strncmp(layer->items[i], prefixes[n].typed, strlen(prefixes[n].typed)) == 0) {
                add_setting(&settings, p, layer->items[i], n);
                break;
            }
        }
    }
    if (settings.count)
        qsort(settings.items, settings.count, sizeof *settings.items, compare_names);
    return settings;
}

static void settings_clear(struct settings *settings)
{
    for (size_t i = 0; i < settings->count; i++) {
        free(settings->items[i].name);
        free(settings->items[i].value);
        free(settings->items[i].name_in_table);
    }
    free(settings->items);
}

int variable_set(struct parser *p, const struct variable *row, const char *value)
{
    bool on = true;
    if (row->neutral ? is_one_of(value, row->neutral) : row->refusal && is_off(value))
        return 0;
    if (row->refusal)
        return refuse(p->err, "this is not supported; %s", row->refusal);
    if (row->preset && read_switch(value, &on, p->err) < 0)
        return -1;
    return on ? row->set(p, row->preset ?: value) : 0;
}

/* Whether the variable was meant for another launch than this one. */
static bool is_for_another(const struct parser *p, const struct variable *row, enum layer layer,
                           const char *name)
{
    const struct strings *inherited = &p->layers[LAYER_INHERITED];
    if (layer > LAYER_INHERITED)
        return false;
    if (layer == LAYER_INHERITED && !library_reads_variable(p, name))
        return true;
    if (row->refusal)
        return p->in_rank || env_get(inherited, "PMI_RANK") || env_get(inherited, "PMIX_RANK");
    /* The launcher that is being run applies these itself. */
    if (p->job->no_wireup && row->scope == FOR_JOB && after_prefix(name, "OMPI_MCA_"))
        return row->top_level;
    /* Open MPI's files were not written for Pin's own ways to run a program. */
    bool is_own_mode = p->is_sweep || p->job->autotune_rounds;
    return row->top_level && (p->in_rank || (layer == LAYER_FILES && is_own_mode));
}

static int apply_setting(struct parser *p, const struct variable *row, enum layer layer,
                         const struct setting *setting)
{
    const char *value = trim(setting->value); /* a script saved with CRLF leaves a CR here */
    p->typed = layer >= LAYER_GMCA;
    p->from_file = layer == LAYER_FILES;
    p->segment_only = layer == LAYER_ENV && !env_get(&p->shared_env, setting->name);
    if (!*value || is_for_another(p, row, layer, setting->name_in_table) ||
        variable_set(p, row, value) == 0)
        return 0;
    if (!p->from_file)
        return refuse(p->err, "%s='%.80s': %s", setting->name, value, p->err->text);
    /* A site's file cannot be corrected by the user, and must not stop every job. */
    pin_fail(p->err, PIN_INVALID, "ignoring %s = %.80s in Open MPI's parameter files: %s",
             setting->name + strlen("OMPI_MCA_"), value, p->err->text);
    pin_make_printable(p->err->text);
    if (!p->segment || p->segment == p->job->segments)
        strings_add(&p->job->warnings, p->err->text);
    return 0;
}

static int apply_row(struct parser *p, const struct variable *row, enum layer layer,
                     const struct settings *settings)
{
    for (const char *const *name = row->names; *name; name++) {
        for (size_t i = 0; i < settings->count; i++) {
            if (strcmp(settings->items[i].name_in_table, *name) == 0 &&
                apply_setting(p, row, layer, &settings->items[i]) < 0)
                return -1;
        }
    }
    return 0;
}

static int apply_tables(struct parser *p, enum scope scope, enum layer layer,
                        const struct settings *settings)
{
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        for (const struct variable *row = (*dialect)->variables; *row->names; row++) {
            if (row->scope == scope && apply_row(p, row, layer, settings) < 0)
                return -1;
        }
    }
    return 0;
}

int variables_apply(struct parser *p, enum scope scope)
{
    int result = 0;
    for (enum layer layer = 0; layer < LAYERS && result == 0; layer++) {
        struct settings settings = collect(p, &p->layers[layer]);
        if (settings.count)
            result = apply_tables(p, scope, layer, &settings);
        settings_clear(&settings);
    }
    return result;
}
