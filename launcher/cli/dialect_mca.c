/* The options and files that set Open MPI's MCA parameters. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"
#include "launcher/cli/variables.h"
#include "launcher/mpi/mca_files.h"

static bool is_key(const char *assignment)
{
    return after_prefix(assignment, "OMPI_MCA_") || after_prefix(assignment, "PRTE_MCA_");
}

/* Gives the ranks what a file sets. The environment overrides its keys, and options all of it. */
static void take_from_file(struct parser *p, const char *assignment)
{
    char *name = must(strndup(assignment, strcspn(assignment, "=")));
    if (!is_key(name) || !env_get(&p->layers[LAYER_INHERITED], name))
        env_default(&p->layers[LAYER_GENV], name, assignment + strlen(name) + 1);
    free(name);
}

void mca_load_files(struct parser *p)
{
    const struct strings *inherited = &p->layers[LAYER_INHERITED];
    struct strings *files = &p->layers[LAYER_FILES];
    const char *named = variable_value(p, MCA("mca_base_param_files"));
    bool typed = named != env_get(inherited, MCA("mca_base_param_files"));
    unsigned launchers = named ? p->variables_of : p->files_of;
    if (p->in_rank || p->job->no_wireup || !(typed || launchers & OPEN_MPI))
        return;
    struct strings env = strings_copy(inherited);
    for (enum layer layer = LAYER_GENV; layer < LAYERS; layer++) {
        for (size_t i = 0; i < p->layers[layer].count; i++)
            env_put(&env, p->layers[layer].items[i]);
    }
    mca_files_read_for(&p->mpi, &env, files, files);
    strings_clear(&env);
    for (size_t i = 0; i < files->count; i++) {
        if (!is_key(files->items[i])) /* the library reads the keys for itself */
            take_from_file(p, files->items[i]);
    }
}

static int read_parameter_files(struct parser *p, const char *list)
{
    struct strings paths = split(list, ","), settings = {0};
    int result = 0;
    for (size_t i = paths.count; i-- > 0 && result == 0;) /* the first wins */
        result = mca_file_read(paths.items[i], &p->layers[LAYER_INHERITED], &settings, p->err);
    for (size_t i = 0; i < settings.count; i++)
        take_from_file(p, settings.items[i]);
    strings_clear(&paths);
    strings_clear(&settings);
    return result < 0 ? refuse(p->err, "%s; give its path, or " HINT_USE_VARIABLES, p->err->text)
                      : 0;
}

/* Intel MPI has an option of this name for its binary tuning files. */
static int set_tune(struct parser *p, const char *value)
{
    if (fnmatch("*.dat", value, 0) != 0)
        return read_parameter_files(p, value);
    env_set(&p->layers[LAYER_GENV], "I_MPI_TUNING_BIN", "%s", value);
    return 0;
}

static int define_key(struct parser *p, enum layer layer, const char *prefix, const char *key)
{
    if (!is_variable_name(key, strlen(key)))
        return refuse(p->err, "write a key and then its value, as in: --mca btl self,tcp");
    if (is_one_of(key, "pmix ess")) /* they would undo the wire-up */
        return 0;
    char *name = xformat("%s_MCA_%s", prefix, key);
    env_set(&p->layers[layer], name, "%s", p->second);
    free(name);
    return 0;
}

static int define_mca(struct parser *p, const char *key)
{
    return define_key(p, LAYER_MCA, "OMPI", key);
}

static int define_job_mca(struct parser *p, const char *key)
{
    return define_key(p, LAYER_GMCA, "OMPI", key);
}

static int define_pmix_mca(struct parser *p, const char *key)
{
    return define_key(p, LAYER_GMCA, "PMIX", key);
}

static int define_prte_mca(struct parser *p, const char *key)
{
    return define_key(p, LAYER_GMCA, "PRTE", key);
}

static const struct option options[] = {
    {{"--mca", "--omca"},
     "KEY VALUE",
     FOR_LEADING,
     define_mca,
     .early = true,
     .help = "set OMPI_MCA_KEY"},
    {{"--gmca", "--gomca"},
     "KEY VALUE",
     FOR_JOB,
     define_job_mca,
     .early = true,
     .help = "the same, for every segment"},
    {{"--pmixmca", "--gpmixmca"},
     "KEY VALUE",
     FOR_JOB,
     define_pmix_mca,
     .early = true,
     .help = "set PMIX_MCA_KEY"},
    {{"--prtemca"},
     "KEY VALUE",
     FOR_JOB,
     define_prte_mca,
     .early = true,
     .help = "set PRTE_MCA_KEY"},
    {{"--tune"},
     "FILES",
     FOR_JOB,
     set_tune,
     .early = true,
     .help = "read keys and -x from these files"},
    {{"-am", "--amca"}, "FILES", FOR_JOB, read_parameter_files, .early = true},
    {.names = {NULL}},
};

const struct dialect dialect_mca = {"Open MPI's parameters", options, mca_keys};
