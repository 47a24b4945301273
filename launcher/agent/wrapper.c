#include "launcher/agent/wrapper.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/elf.h"

enum { MAX_BYTES = 64 << 10, MAX_FILES = 16, MAX_WORDS_TRIED = 64 };

#define SEPARATORS " \t\r\n;&|<>()[]{}'\"`,="

struct signs {
    const char *const *programs; /* patterns, for words of a command line or a script */
    const char *const *texts;    /* for those, and for compiled programs too */
};

/* These close descriptors for the programs that they start. */
static const struct signs of_closing = {
    (const char *const[]){"python", "python[23]*", "pypy*", "*.py", "perl", "ruby", "node", "java",
                          "julia", "podman*", "docker", "sudo", "doas", "systemd-run", NULL},
    (const char *const[]){"closefrom", "close_range", NULL}};

/* These use the socket, or lead to another network or user, for which the port is shut. */
static const struct signs of_socket = {(const char *const[]){"unshare", "nsenter", "netns", "bwrap",
                                                             "firejail", "setpriv", "runuser",
                                                             "--preserve-fds", NULL},
                                       (const char *const[]){"PMI_FD", NULL}};

struct search {
    const char *directory;
    struct strings files; /* to be read, or done */
    size_t words_tried;
    bool closes, needs_socket;
};

static bool has_text(const struct signs *signs, const char *bytes, size_t length)
{
    for (const char *const *text = signs->texts; *text; text++) {
        if (memmem(bytes, length, *text, strlen(*text)))
            return true;
    }
    return false;
}

static bool has_program(const struct signs *signs, const char *word)
{
    const char *name = basename(word);
    for (const char *const *pattern = signs->programs; *pattern; pattern++) {
        if ((**pattern == '*' || **pattern == *name) && fnmatch(*pattern, name, 0) == 0)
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
    search->closes |= has_text(&of_closing, bytes, length);
    search->needs_socket |= has_text(&of_socket, bytes, length);
}

/* Cuts up the text. A word that begins with `file_prefix`, if any, may name another script. */
static void search_words(struct search *search, char *text, const char *file_prefix)
{
    search->closes |= strstr(text, ">&-") || strstr(text, "<&-");
    for (char *rest, *word = strtok_r(text, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        search->closes |= has_program(&of_closing, word);
        search->needs_socket |= has_program(&of_socket, word);
        if (file_prefix && *word != '-' && strncmp(word, file_prefix, strlen(file_prefix)) == 0)
            add_if_program(search, word);
    }
}

static void search_file(struct search *search, const char *path)
{
    char *bytes = must(malloc(MAX_BYTES + 1));
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = read(fd, bytes, MAX_BYTES);
    pin_close(&fd);
    if (length > 0) {
        bytes[length] = '\0';
        search_bytes(search, bytes, (size_t)length);
        if (!memchr(bytes, '\0', (size_t)length))
            search_words(search, bytes, "./");
    }
    free(bytes);
}

bool wrapper_needs_port(const struct program *program)
{
    if (!program->file || elf_needs(program->file, "lib?(p)mpi*"))
        return false;
    const struct strings *argv = &program->segment->argv;
    struct search search = {.directory = program->segment->directory};
    add_if_program(&search, program->file);
    for (size_t i = 0; i < argv->count; i++) {
        char *text = xstrdup(argv->items[i]);
        search_bytes(&search, text, strlen(text));
        search_words(&search, text, i > 0 ? "" : NULL);
        free(text);
    }
    for (size_t i = 0; i < search.files.count && !search.needs_socket; i++)
        search_file(&search, search.files.items[i]);
    strings_clear(&search.files);
    return search.closes && !search.needs_socket;
}
