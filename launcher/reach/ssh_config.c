#include "launcher/reach/ssh_config.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/value.h"

#define SYSTEM_FILE "/etc/ssh/ssh_config"

/* The user's own sharing, and what must begin and end with each login. */
#define OWN_KEYWORDS                                                                         \
    "ControlMaster ControlPath ControlPersist LocalForward RemoteForward DynamicForward "    \
    "LocalCommand RemoteCommand SessionType StdinNull ForkAfterAuthentication ProxyCommand " \
    "ProxyJump Tunnel GSSAPIDelegateCredentials"
#define OWN_EVEN_IF_OFF "ControlMaster ControlPath ControlPersist SessionType"

/* These name files too, as do all that end in "File". */
#define PATH_KEYWORDS "IdentityAgent RevokedHostKeys"

/* Options of ssh that change none of that. */
#define PLAIN_FLAGS "46AaCkqTx"
#define PLAIN_OPTIONS "BbclmpioF"

enum { MAX_DEPTH = 16 }; /* of Include, as in ssh */

struct reader {
    struct ssh_config config;
    char *home;
    char *own_file; /* from -F, or NULL */
    /* ssh may match the Host lines again, against another name for the host. */
    bool has_match, has_host_name, canonicalizes;
};

/* Where a line stands. */
struct scope {
    struct strings hosts; /* the words of the last Host line; none if the line is for any host */
    const char *folder;   /* of relative names after Include */
    int depth;
};

static void exclude_all(struct reader *reader)
{
    strings_add(&reader->config.excluded, "*");
}

static void add_values(struct strings *list, const struct strings *words)
{
    for (size_t i = 1; i < words->count; i++)
        strings_add(list, words->items[i]);
}

static bool is_no(const char *value)
{
    return is_one_of(value, "no none false");
}

/* A master runs in another directory. %d is the home. */
static bool is_relative(const char *path)
{
    return *path && !strchr("/~", *path) && !after_prefix(path, "%d");
}

static bool forbids_reuse(const char *keyword, const char *value)
{
    if (is_one_of(keyword, OWN_EVEN_IF_OFF) || strchr(value, '$')) /* a variable may change */
        return true;
    if (is_no(value))
        return false;
    if (is_one_of(keyword, "ForwardX11"))
        return getenv("DISPLAY");
    if (fnmatch("*File", keyword, FNM_CASEFOLD) == 0 || is_one_of(keyword, PATH_KEYWORDS))
        return is_relative(value);
    return *value == '.' || is_one_of(keyword, OWN_KEYWORDS);
}

static bool line_forbids_reuse(const struct strings *words)
{
    for (size_t i = 1; i < words->count; i++) {
        if (forbids_reuse(words->items[0], words->items[i]))
            return true;
    }
    return false;
}

static struct strings split_line(const char *line)
{
    struct strings words = {0};
    char *copy = xstrdup(line), *rest = copy;
    for (const char *word; (word = strsep(&rest, " \t\r\n=\"'")) && *word != '#';) {
        if (*word)
            strings_add(&words, word);
    }
    free(copy);
    return words;
}

/* NOLINTBEGIN(misc-no-recursion): files include files */

static void read_file(struct reader *reader, const char *path, const struct scope *outer);

static void include(struct reader *reader, const char *name, const struct scope *scope)
{
    char *pattern = *name == '/'               ? xstrdup(name)
                    : after_prefix(name, "~/") ? xformat("%s%s", reader->home, name + 1)
                                               : xformat("%s/%s", scope->folder, name);
    glob_t found = {0};
    if (strchr(pattern, '~') || scope->depth > MAX_DEPTH)
        exclude_all(reader);
    else
        glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        read_file(reader, found.gl_pathv[i], scope);
    globfree(&found);
    free(pattern);
}

static void read_words(struct reader *reader, const char *line, const struct strings *words,
                       struct scope *scope)
{
    const char *keyword = words->items[0], *value = words->items[1];
    if (is_one_of(keyword, "Host")) {
        strings_clear(&scope->hosts);
        scope->hosts = strings_copy(words);
    } else if (is_one_of(keyword, "Match")) {
        strings_clear(&scope->hosts);
        reader->has_match = true;
        if (strcasestr(line, "exec"))
            exclude_all(reader);
    } else if (is_one_of(keyword, "Include")) {
        if (strpbrk(line, "\"'\\$%"))
            exclude_all(reader);
        for (size_t i = 1; i < words->count; i++)
            include(reader, words->items[i], scope);
    } else if (is_one_of(keyword, "SendEnv")) {
        add_values(&reader->config.sent, words);
    } else if (line_forbids_reuse(words)) {
        add_values(&reader->config.excluded, &scope->hosts);
        if (scope->hosts.count == 0)
            exclude_all(reader);
    }
    reader->has_host_name |= is_one_of(keyword, "HostName");
    reader->canonicalizes |= is_one_of(keyword, "CanonicalizeHostname") && !is_no(value);
}

static void read_line(struct reader *reader, const char *line, struct scope *scope)
{
    struct strings words = split_line(line);
    if (words.count >= 2) {
        strings_add(&reader->config.lines, line);
        read_words(reader, line, &words, scope);
    }
    strings_clear(&words);
}

static void read_file(struct reader *reader, const char *path, const struct scope *outer)
{
    struct stat info;
    if (stat(path, &info) == 0 && S_ISFIFO(info.st_mode)) { /* only ssh may read it */
        exclude_all(reader);
        return;
    }
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    struct scope scope = {strings_copy(&outer->hosts), outer->folder, outer->depth + 1};
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;)
        read_line(reader, line, &scope);
    free(line);
    fclose(file);
    strings_clear(&scope.hosts);
}

/* NOLINTEND(misc-no-recursion) */

static void read_option(struct reader *reader, char letter, const char *value)
{
    if (letter == 'o')
        read_line(reader, value, &(struct scope){.folder = ""});
    if (letter == 'F')
        replace_text(&reader->own_file, value);
    if (strchr("iF", letter) && forbids_reuse("File", value))
        exclude_all(reader);
}

static void read_options(struct reader *reader, const struct strings *command)
{
    for (char *const *word = command->items + 1; *word; word++) {
        const char *letter = **word == '-' ? *word + 1 + strspn(*word + 1, PLAIN_FLAGS) : "?";
        if (!*letter)
            continue;
        if (!strchr(PLAIN_OPTIONS, *letter) || (!letter[1] && !word[1])) {
            exclude_all(reader);
            return;
        }
        read_option(reader, *letter, letter[1] ? letter + 1 : *++word);
    }
}

/* As execvp() would find it, or -1. A relative path would lead elsewhere from the master's folder.
 */
static int open_program(const char *name)
{
    if (strchr(name, '/'))
        return *name == '/' ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    struct strings folders = split(getenv("PATH") ?: "/bin:/usr/bin", ":");
    int fd = -1;
    for (size_t i = 0, found = false; !found && i < folders.count; i++) {
        char *path = xformat("%s/%s", *folders.items[i] ? folders.items[i] : ".", name);
        found = access(path, X_OK) == 0;
        fd = found && *path == '/' ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        free(path);
    }
    strings_clear(&folders);
    return fd;
}

/* The name of the system's file, which is built into OpenSSH's program. NULL for another program,
 * such as a script that is named ssh. */
static char *find_system_file(const char *bytes, size_t length)
{
    static const char ending[] = "/ssh_config", keyword[] = "controlpersist";
    const char *end = memmem(bytes, length, ending, sizeof ending);
    if (!end || memcmp(bytes, ELFMAG, SELFMAG) != 0 ||
        !memmem(bytes, length, keyword, sizeof keyword))
        return NULL;
    const char *before = memrchr(bytes, '\0', (size_t)(end - bytes));
    return before ? xstrdup(strchr(before + 1, '/')) : NULL;
}

static char *system_file_of(const char *program)
{
    int fd = open_program(program);
    struct stat info = {0};
    fstat(fd, &info);
    char *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0), *path = NULL;
    if (bytes != MAP_FAILED) {
        path = find_system_file(bytes, (size_t)info.st_size);
        munmap(bytes, (size_t)info.st_size);
    }
    pin_close(&fd);
    return path;
}

static void read_system_file(struct reader *reader, const char *path)
{
    char *folder = must(strndup(path, (size_t)(strrchr(path, '/') - path)));
    read_file(reader, path, &(struct scope){.folder = folder});
    free(folder);
}

static void read_files(struct reader *reader, const char *system_file)
{
    char *folder = xformat("%s/.ssh", reader->home), *file = xformat("%s/config", folder);
    read_file(reader, reader->own_file ?: file, &(struct scope){.folder = folder});
    if (!reader->own_file)
        read_system_file(reader, system_file);
    if (!reader->own_file && strcmp(system_file, SYSTEM_FILE) != 0) /* SUSE's ssh knows two */
        read_system_file(reader, SYSTEM_FILE);
    free(folder);
    free(file);
}

struct ssh_config ssh_config_read(const struct strings *command)
{
    const struct passwd *user = getpwuid(getuid()); /* ssh does not go by HOME */
    struct reader reader = {.home = xstrdup(user ? user->pw_dir : "")};
    char *system_file = system_file_of(command->items[0]);
    read_options(&reader, command);
    if (system_file)
        read_files(&reader, system_file);
    bool renames = reader.canonicalizes || (reader.has_match && reader.has_host_name);
    if (!user || !system_file || (renames && reader.config.excluded.count > 0))
        exclude_all(&reader);
    if (is_relative(pin_getenv("SSH_AUTH_SOCK", "")) || is_relative(pin_getenv("SSH_ASKPASS", "")))
        exclude_all(&reader);
    free(system_file);
    free(reader.home);
    free(reader.own_file);
    return reader.config;
}

static bool any_matches(const struct strings *patterns, const char *name)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (fnmatch(patterns->items[i], name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

bool ssh_config_allows_reuse(const struct ssh_config *config, const char *destination)
{
    const char *at = strrchr(destination, '@');
    return !any_matches(&config->excluded, at ? at + 1 : destination);
}

/* The master drops those that are not meant for its host. */
struct strings ssh_config_sent_env(const struct ssh_config *config)
{
    struct strings env = {0};
    for (char **item = environ; item && *item; item++) {
        char *name = must(strndup(*item, strcspn(*item, "=")));
        if (any_matches(&config->sent, name))
            strings_add(&env, *item);
        free(name);
    }
    return env;
}
