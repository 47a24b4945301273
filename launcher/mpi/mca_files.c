#include "launcher/mpi/mca_files.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/util/lines.h"

#define SYSTEM_FILE "openmpi-mca-params.conf"

static const char blanks[] = " \t";

struct reader {
    const char *prefix; /* of the variables that stand for its keys */
    const struct strings *env;
    struct strings *settings;
    bool in_comment;
};

/* Cuts the next word off *rest. Quotes keep blanks in it. */
static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, " \t=");
    const char *ends = blanks;
    if (*word == '"' || *word == '\'')
        ends = *word++ == '"' ? "\"" : "'";
    *rest = word + strcspn(word, ends);
    if (**rest)
        *(*rest)++ = '\0';
    return word;
}

static void read_export(struct reader *reader, char **rest)
{
    *rest += strspn(*rest, blanks);
    char *name = must(strndup(*rest, strcspn(*rest, " \t=")));
    *rest += strlen(name);
    const char *value =
        (*rest)[strspn(*rest, blanks)] == '=' ? next_word(rest) : env_get(reader->env, name);
    if (*name && value)
        env_set(reader->settings, name, "%s", value);
    free(name);
}

static void set_key(struct reader *reader, const char *key, const char *value)
{
    char *name = xformat("%s%s", reader->prefix, key);
    if (*key)
        env_set(reader->settings, name, "%s", value);
    free(name);
}

/* Any number of "--mca KEY VALUE" and "-x NAME[=VALUE]". */
static void read_options(struct reader *reader, char *rest)
{
    while (*rest) {
        const char *option = next_word(&rest);
        option += strspn(option, "-");
        if (strcmp(option, "x") == 0) {
            read_export(reader, &rest);
        } else if (strcmp(option, "mca") == 0) {
            const char *key = next_word(&rest);
            set_key(reader, key, next_word(&rest));
        }
    }
}

/* What is left of the line after any comments in the style of C. */
static char *skip_comments(struct reader *reader, char *line)
{
    while (reader->in_comment || strncmp(line, "/*", 2) == 0) {
        char *end = strstr(line, "*/");
        reader->in_comment = !end;
        if (!end)
            return line + strlen(line);
        line = end + 2 + strspn(end + 2, blanks);
    }
    return strncmp(line, "//", 2) == 0 ? line + strlen(line) : line;
}

static int read_line(void *context, char *line, size_t number, struct pin_error *err)
{
    (void)number, (void)err;
    line = skip_comments(context, line);
    char *end = line + strcspn(line, " \t="), *equals = end + strspn(end, blanks);
    if (*line == '-') {
        read_options(context, line);
    } else if (*equals == '=') {
        *end = '\0';
        set_key(context, line, equals + 1 + strspn(equals + 1, blanks));
    }
    return 0;
}

int mca_file_read(const char *path, const struct strings *env, struct strings *settings,
                  struct pin_error *err)
{
    struct reader reader = {"OMPI_MCA_", env, settings, false};
    return lines_read(path, read_line, &reader, err);
}

/* Returns whether the file could be read. */
static bool read_in(struct reader reader, const char *folder, const char *name)
{
    return lines_read_optional(folder, name, read_line, &reader);
}

/* The first of the list wins, so it is read last. Returns whether all could be read. */
static bool read_list(const struct reader *reader, const char *list)
{
    if (!list || strcmp(list, "none") == 0)
        return true;
    char *paths = xstrdup(list);
    bool all = true;
    while (*paths) {
        char *comma = strrchr(paths, ',');
        const char *path = comma ? comma + 1 : paths;
        all &= read_in(*reader, *path == '/' ? "" : ".", path);
        *(comma ?: paths) = '\0';
    }
    free(paths);
    return all;
}

static char *folder_with_system_file(const char *prefix, const char *folder)
{
    char *pattern = xformat("%s/%s/" SYSTEM_FILE, prefix, folder);
    glob_t found;
    char *path = glob(pattern, 0, NULL, &found) == 0 ? xstrdup(dirname(found.gl_pathv[0])) : NULL;
    globfree(&found);
    free(pattern);
    return path;
}

/* Distributions keep the file in /etc/openmpi or the like, whatever the prefix under /usr. */
static char *sysconfdir_under(const char *prefix)
{
    char *sysconfdir =
        folder_with_system_file(prefix, "etc") ?: folder_with_system_file(prefix, "etc/openmpi");
    if (sysconfdir || fnmatch("/usr?(/lib*)", prefix, FNM_EXTMATCH) != 0)
        return sysconfdir;
    return folder_with_system_file("", "etc/openmpi")
               ?: folder_with_system_file("", "etc/openmpi*");
}

/* The folder of the installation's own files, or NULL. */
static char *find_sysconfdir(const struct strings *env, const struct installation *mpi)
{
    const char *named = env_get(env, "OPAL_SYSCONFDIR") ?: "";
    if (*named)
        return xstrdup(named);
    const char *moved = env_get(env, "OPAL_PREFIX") ?: "";
    if (*moved)
        return sysconfdir_under(moved);
    if (!installation_is_open_mpi(mpi))
        return sysconfdir_under("/usr");
    return mpi->prefix ? sysconfdir_under(mpi->prefix) : NULL;
}

bool mca_files_read_for(const struct installation *mpi, const struct strings *env,
                        struct strings *settings, struct strings *fixed)
{
    const struct reader ompi = {"OMPI_MCA_", env, settings, false};
    const struct reader prte = {"PRTE_MCA_", env, settings, false};
    const char *home = env_get(env, "HOME");
    const char *instead =
        env_get(env, "OMPI_MCA_mca_base_param_files") ?: env_get(env, "OMPI_MCA_mca_param_files");
    char *sysconfdir = find_sysconfdir(env, mpi);
    bool all = sysconfdir;
    read_in(prte, sysconfdir, "prte-mca-params.conf");
    read_in(prte, home, ".prte/mca-params.conf");
    if (!instead) {
        read_in(ompi, sysconfdir, SYSTEM_FILE);
        read_in(ompi, home, ".openmpi/mca-params.conf");
    }
    all &= read_list(&ompi, instead);
    all &= read_list(&ompi, env_get(env, "OMPI_MCA_mca_base_param_file_prefix"));
    all &= read_list(&ompi, env_get(env, "OMPI_MCA_mca_base_envar_file_prefix"));
    read_in((struct reader){"OMPI_MCA_", env, fixed, false}, sysconfdir,
            "openmpi-mca-params-override.conf");
    free(sysconfdir);
    return all;
}
