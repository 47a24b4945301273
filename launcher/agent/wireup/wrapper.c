#include "launcher/agent/wireup/wrapper.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/util/elf.h"

enum { MAX_BYTES = 64 << 10, MAX_FILES = 16, MAX_WORDS_TRIED = 64 };

#define SEPARATORS " \t\r\n;&|<>()[]{}'\"`,="
#define MPI_LIBRARIES "lib?(p)mpi*"

/* Each list ends with NULL. The first three are patterns for a word, and the last is of texts. */

static const char *const closers[] = {"podman*", "docker", "sudo", "doas", "systemd-run", NULL};

/* Most of these close descriptors for a child, but they may as well be the MPI program. */
static const char *const interpreters[] = {"python", "python[23]*", "pypy*", "*.py",  "perl",
                                           "ruby",   "node",        "java",  "julia", NULL};

/* These pass the socket on, or lead to another network or user, for which the port is shut. */
static const char *const socket_users[] = {"--preserve-fds", "unshare", "nsenter", "netns", "bwrap",
                                           "firejail",       "setpriv", "runuser", NULL};

static const char *const closing_calls[] = {"closefrom", "close_range", "closerange", NULL};

struct search {
    const char *directory;
    struct strings files; /* to be read, or done */
    size_t words_tried;
    bool closes, interprets, interpreter_runs_mpi, needs_socket;
};

static bool matches(const char *const patterns[], const char *word)
{
    const char *name = basename(word);
    for (; *patterns; patterns++) {
        if ((**patterns == '*' || **patterns == *name) && fnmatch(*patterns, name, 0) == 0)
            return true;
    }
    return false;
}

/* Only what may be a program or a script: large data may lie on tape, and a pipe would be drained.
 */
static void add_if_program(struct search *search, const char *word)
{
    if (search->files.count == MAX_FILES || search->words_tried++ >= MAX_WORDS_TRIED)
        return;
    char *path = *word == '/' ? xstrdup(word) : xformat("%s/%s", search->directory, word);
    struct stat file;
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
        (file.st_mode & S_IXUSR || file.st_size <= MAX_BYTES))
        strings_add(&search->files, path);
    free(path);
}

static void search_bytes(struct search *search, const char *bytes, size_t length)
{
    search->needs_socket |= memmem(bytes, length, "PMI_FD", strlen("PMI_FD")) != NULL;
    for (const char *const *call = closing_calls; *call; call++)
        search->closes |= memmem(bytes, length, *call, strlen(*call)) != NULL;
}

/* Cuts up the text. A word that begins with `file_prefix`, if any, may name another script. */
static void search_text(struct search *search, char *text, const char *file_prefix)
{
    search_bytes(search, text, strlen(text));
    search->closes |= strstr(text, ">&-") || strstr(text, "<&-") ||
                      (strstr(text, "subprocess") && !strstr(text, "mpi4py"));
    for (char *rest, *word = strtok_r(text, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        search->closes |= matches(closers, word);
        search->interprets |= matches(interpreters, word);
        search->needs_socket |= matches(socket_users, word);
        if (file_prefix && *word != '-' && strncmp(word, file_prefix, strlen(file_prefix)) == 0)
            add_if_program(search, word);
    }
}

static void search_file(struct search *search, const char *path)
{
    char *bytes = must(malloc(MAX_BYTES + 1));
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = read(fd, bytes, MAX_BYTES);
    size_t length = (size_t)MAX(got, 0);
    pin_close(&fd);
    bytes[length] = '\0';
    if (strlen(bytes) == length)
        search_text(search, bytes, "./");
    else if (search->interprets && elf_needs(path, MPI_LIBRARIES))
        search->interpreter_runs_mpi = true;
    else if (!matches(interpreters, path))
        search_bytes(search, bytes, length);
    free(bytes);
}

bool wrapper_needs_port(const struct program *program)
{
    if (!program->file || elf_needs(program->file, MPI_LIBRARIES))
        return false;
    const struct strings *argv = &program->segment->argv;
    struct search search = {.directory = program->segment->directory};
    add_if_program(&search, program->file);
    for (size_t i = 0; i < argv->count; i++) {
        char *text = xstrdup(argv->items[i]);
        search_text(&search, text, i > 0 ? "" : NULL);
        free(text);
    }
    for (size_t i = 0; i < search.files.count && !search.needs_socket; i++)
        search_file(&search, search.files.items[i]);
    strings_clear(&search.files);
    return (search.closes || search.interpreter_runs_mpi) && !search.needs_socket;
}
