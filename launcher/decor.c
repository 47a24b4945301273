#include "launcher/decor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Files beyond these are opened for each write, so that no job runs the head out of descriptors. */
enum { MOST_KEPT_OPEN = 128 };

struct file {
    char *path;
    int fd; /* or -1 */
};

struct source {
    size_t share;
    size_t file[2]; /* in decor->files, counted from 1 */
    bool mid_line[2];
};

struct decor {
    const struct job *job;
    const struct plan *plan;
    struct source *sources; /* by rank; NULL if there is nothing to do */
    struct file *files;
    size_t nfiles;
    json_object *file_numbers; /* by path, since ranks and streams may share a file */
    struct evbuffer *scratch;
    int64_t start;
};

struct decor *decor_create(const struct job *job, const struct plan *plan)
{
    struct decor *decor = xcalloc(1, sizeof *decor);
    *decor = (struct decor){.job = job, .plan = plan, .start = pin_now()};
    if (!job->output.label && !job->output.files[0] && !job->output.files[1])
        return decor;
    decor->sources = xcalloc(plan->size, sizeof *decor->sources);
    decor->file_numbers = must(json_object_new_object());
    decor->scratch = must(evbuffer_new());
    for (size_t i = 0; i < plan->nshares; i++) {
        for (size_t n = 0; n < plan->shares[i].nranks; n++)
            decor->sources[plan->shares[i].ranks[n].rank].share = i;
    }
    return decor;
}

void decor_destroy(struct decor *decor)
{
    if (!decor)
        return;
    for (size_t i = 0; i < decor->nfiles; i++) {
        free(decor->files[i].path);
        pin_close(&decor->files[i].fd);
    }
    if (decor->scratch)
        evbuffer_free(decor->scratch);
    json_object_put(decor->file_numbers);
    free(decor->files);
    free(decor->sources);
    free(decor);
}

static void print_field(FILE *text, const struct decor *decor, char letter, int rank, int stream)
{
    size_t share = decor->sources[rank].share;
    char date[32];
    switch (letter) {
    case 'r':
    case 'R':
        fprintf(text, "%0*d", letter == 'R' ? snprintf(NULL, 0, "%zu", decor->plan->size) : 1,
                rank);
        break;
    case 'h':
        fputs(decor->job->hosts.items[decor->plan->shares[share].host], text);
        break;
    case 'p':
        fprintf(text, "%zu", share);
        break;
    case 'g':
        fprintf(text, "%zu", decor->plan->standing.world);
        break;
    case 's':
        fputs(stream == STDOUT_FILENO ? "stdout" : "stderr", text);
        break;
    case 't':
        fprintf(text, "%.3f", (double)(pin_now() - decor->start) / 1000);
        break;
    case 'T':
        fprintf(text, "%.24s", ctime_r(&(time_t){time(NULL)}, date));
        break;
    default:
        fputc(letter, text);
    }
}

static char *expand(const struct decor *decor, const char *pattern, int rank, int stream)
{
    char *result = NULL;
    size_t length;
    FILE *text = must(open_memstream(&result, &length));
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '%' && at[1])
            print_field(text, decor, *++at, rank, stream);
        else
            fputc(*at, text);
    }
    return must(fclose(text) == 0 ? result : NULL);
}

/* A folder that cannot be made shows when the file is opened. */
static void make_folders(char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

static int open_file(struct file *file, int flags, struct pin_error *err)
{
    flags |= O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
    file->fd = open(file->path, flags, 0666);
    if (file->fd < 0 && errno == ENOENT) {
        make_folders(file->path);
        file->fd = open(file->path, flags, 0666);
    }
    return file->fd < 0 ? pin_fail_errno(err, "cannot write to %s", file->path) : 0;
}

static int close_file(struct file *file, struct pin_error *err)
{
    int fd = file->fd;
    file->fd = -1;
    return fd >= 0 && close(fd) < 0 && errno != EINTR
               ? pin_fail_errno(err, "cannot write to %s", file->path)
               : 0;
}

/* Appends and drains `bytes`, which may be NULL. */
static int write_file(struct decor *decor, int rank, int stream, struct evbuffer *bytes,
                      struct pin_error *err)
{
    size_t *number = &decor->sources[rank].file[stream - 1];
    int flags = 0;
    if (!*number) {
        const char *pattern = decor->job->output.files[stream - 1];
        char *path = expand(decor, pattern, rank, stream);
        *number = (size_t)json_object_get_int64(pin_get(decor->file_numbers, path));
        if (!*number) {
            decor->files = xgrow(decor->files, decor->nfiles, sizeof *decor->files);
            decor->files[decor->nfiles] = (struct file){xstrdup(path), -1};
            *number = ++decor->nfiles;
            pin_json_put(&decor->file_numbers, path, pin_json_int(*number));
            must(decor->file_numbers);
            /* A spawned world adds to the files that it has in common with the first. */
            flags = decor->plan->standing.world && !strstr(pattern, "%g") ? 0 : O_TRUNC;
        }
        free(path);
    }
    struct file *file = &decor->files[*number - 1];
    int result = file->fd < 0 ? open_file(file, flags, err) : 0;
    while (result == 0 && bytes && evbuffer_get_length(bytes)) {
        if (evbuffer_write(bytes, file->fd) < 0 && errno != EINTR)
            result = pin_fail_errno(err, "cannot write to %s", file->path);
    }
    if (*number > MOST_KEPT_OPEN && close_file(file, result == 0 ? err : NULL) < 0)
        result = -1;
    return result;
}

int decor_close_files(struct decor *decor, struct pin_error *err)
{
    int result = 0;
    for (size_t i = 0; i < decor->nfiles; i++)
        result |= close_file(&decor->files[i], err);
    return result;
}

static int try_file(char *path, struct pin_error *err)
{
    struct stat info;
    if (stat(path, &info) == 0) {
        errno = EISDIR;
        return !S_ISDIR(info.st_mode) && access(path, W_OK) == 0
                   ? 0
                   : pin_fail_errno(err, "cannot write to %s", path);
    }
    struct file file = {.path = path};
    if (open_file(&file, O_EXCL, err) < 0)
        return errno == EEXIST ? 0 : -1; /* a link to a file that is yet to be */
    unlink(path);
    close(file.fd);
    return 0;
}

int decor_try_files(const struct decor *decor, struct pin_error *err)
{
    int result = 0;
    for (int stream = STDOUT_FILENO; result == 0 && stream <= STDERR_FILENO; stream++) {
        const char *pattern = decor->job->output.files[stream - 1];
        char *path = pattern ? expand(decor, pattern, 0, stream) : NULL;
        result = path ? try_file(path, err) : 0;
        free(path);
    }
    return result;
}

int decor_create_files(struct decor *decor, struct pin_error *err)
{
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        for (size_t rank = 0; decor->job->output.files[stream - 1] && rank < decor->plan->size;
             rank++) {
            if (write_file(decor, (int)rank, stream, NULL, err) < 0)
                return -1;
        }
    }
    return 0;
}

static void append(struct evbuffer *out, const void *bytes, size_t length)
{
    must(evbuffer_add(out, bytes, length) == 0 ? out : NULL);
}

static void append_labelled(struct decor *decor, int rank, int stream, const char *bytes,
                            size_t length, struct evbuffer *out)
{
    if (!decor->job->output.label) {
        append(out, bytes, length);
        return;
    }
    bool *mid_line = &decor->sources[rank].mid_line[stream - 1];
    char *label = expand(decor, decor->job->output.label, rank, stream);
    for (const char *end = bytes + length; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        const char *next = newline ? newline + 1 : end;
        if (!*mid_line)
            append(out, label, strlen(label));
        append(out, bytes, (size_t)(next - bytes));
        *mid_line = !newline;
        bytes = next;
    }
    free(label);
}

int decor_apply(struct decor *decor, int rank, int stream, const char *bytes, size_t length,
                struct evbuffer *out, struct pin_error *err)
{
    bool has_file = decor->job->output.files[stream - 1];
    append_labelled(decor, rank, stream, bytes, length, has_file ? decor->scratch : out);
    if (!has_file || !length)
        return 0;
    size_t size = evbuffer_get_length(decor->scratch);
    if (decor->job->output.files_copy)
        append(out, must(evbuffer_pullup(decor->scratch, -1)), size);
    int result = write_file(decor, rank, stream, decor->scratch, err);
    evbuffer_drain(decor->scratch, size);
    return result;
}
