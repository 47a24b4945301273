#include "launcher/head/redirect.h"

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
    size_t part;
    size_t file[2]; /* in redirect->files, counted from 1 */
    bool mid_line[2];
};

struct redirect {
    const struct job *job;
    const struct plan *plan;
    struct source *sources; /* by rank; NULL if there is nothing to do */
    struct file *files;
    size_t nfiles;
    json_object *file_numbers; /* by path, since ranks and streams may share a file */
    struct evbuffer *scratch;
    int64_t start;
};

struct redirect *redirect_create(const struct job *job, const struct plan *plan)
{
    struct redirect *redirect = xcalloc(1, sizeof *redirect);
    *redirect = (struct redirect){.job = job, .plan = plan, .start = pin_now()};
    if (!job->output.label && !job->output.files[0] && !job->output.files[1])
        return redirect;
    redirect->sources = xcalloc(plan->size, sizeof *redirect->sources);
    redirect->file_numbers = must(json_object_new_object());
    redirect->scratch = must(evbuffer_new());
    for (size_t i = 0; i < plan->nparts; i++) {
        for (size_t n = 0; n < plan->parts[i].nranks; n++)
            redirect->sources[plan->parts[i].ranks[n].rank].part = i;
    }
    return redirect;
}

void redirect_destroy(struct redirect *redirect)
{
    if (!redirect)
        return;
    for (size_t i = 0; i < redirect->nfiles; i++) {
        free(redirect->files[i].path);
        pin_close(&redirect->files[i].fd);
    }
    if (redirect->scratch)
        evbuffer_free(redirect->scratch);
    json_object_put(redirect->file_numbers);
    free(redirect->files);
    free(redirect->sources);
    free(redirect);
}

static void print_field(FILE *text, const struct redirect *redirect, char letter, int rank,
                        int stream)
{
    size_t part = redirect->sources[rank].part;
    char date[32];
    switch (letter) {
    case 'r':
    case 'R':
        fprintf(text, "%0*d", letter == 'R' ? snprintf(NULL, 0, "%zu", redirect->plan->size) : 1,
                rank);
        break;
    case 'h':
        fputs(redirect->job->hosts.items[redirect->plan->parts[part].host], text);
        break;
    case 'p':
        fprintf(text, "%zu", part);
        break;
    case 'g':
        fprintf(text, "%zu", redirect->plan->world_info.world);
        break;
    case 's':
        fputs(stream == STDOUT_FILENO ? "stdout" : "stderr", text);
        break;
    case 't':
        fprintf(text, "%.3f", (double)(pin_now() - redirect->start) / 1000);
        break;
    case 'T':
        fprintf(text, "%.24s", ctime_r(&(time_t){time(NULL)}, date));
        break;
    default:
        fputc(letter, text);
    }
}

static char *expand(const struct redirect *redirect, const char *pattern, int rank, int stream)
{
    char *result = NULL;
    size_t length;
    FILE *text = must(open_memstream(&result, &length));
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '%' && at[1])
            print_field(text, redirect, *++at, rank, stream);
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
static int write_file(struct redirect *redirect, int rank, int stream, struct evbuffer *bytes,
                      struct pin_error *err)
{
    size_t *number = &redirect->sources[rank].file[stream - 1];
    int flags = 0;
    if (!*number) {
        const char *pattern = redirect->job->output.files[stream - 1];
        char *path = expand(redirect, pattern, rank, stream);
        *number = (size_t)json_object_get_int64(pin_get(redirect->file_numbers, path));
        if (!*number) {
            redirect->files = xgrow(redirect->files, redirect->nfiles, sizeof *redirect->files);
            redirect->files[redirect->nfiles] = (struct file){xstrdup(path), -1};
            *number = ++redirect->nfiles;
            pin_json_put(&redirect->file_numbers, path, pin_json_int(*number));
            must(redirect->file_numbers);
            /* A spawned world adds to the files that it has in common with the first. */
            flags = redirect->plan->world_info.world && !strstr(pattern, "%g") ? 0 : O_TRUNC;
        }
        free(path);
    }
    struct file *file = &redirect->files[*number - 1];
    int result = file->fd < 0 ? open_file(file, flags, err) : 0;
    while (result == 0 && bytes && evbuffer_get_length(bytes)) {
        if (evbuffer_write(bytes, file->fd) < 0 && errno != EINTR)
            result = pin_fail_errno(err, "cannot write to %s", file->path);
    }
    if (*number > MOST_KEPT_OPEN && close_file(file, result == 0 ? err : NULL) < 0)
        result = -1;
    return result;
}

int redirect_close_files(struct redirect *redirect, struct pin_error *err)
{
    int result = 0;
    for (size_t i = 0; i < redirect->nfiles; i++)
        result |= close_file(&redirect->files[i], err);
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

int redirect_try_files(const struct redirect *redirect, struct pin_error *err)
{
    int result = 0;
    for (int stream = STDOUT_FILENO; result == 0 && stream <= STDERR_FILENO; stream++) {
        const char *pattern = redirect->job->output.files[stream - 1];
        char *path = pattern ? expand(redirect, pattern, 0, stream) : NULL;
        result = path ? try_file(path, err) : 0;
        free(path);
    }
    return result;
}

int redirect_create_files(struct redirect *redirect, struct pin_error *err)
{
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        for (size_t rank = 0;
             redirect->job->output.files[stream - 1] && rank < redirect->plan->size; rank++) {
            if (write_file(redirect, (int)rank, stream, NULL, err) < 0)
                return -1;
        }
    }
    return 0;
}

static void append(struct evbuffer *out, const void *bytes, size_t length)
{
    must(evbuffer_add(out, bytes, length) == 0 ? out : NULL);
}

static void append_labelled(struct redirect *redirect, int rank, int stream, const char *bytes,
                            size_t length, struct evbuffer *out)
{
    if (!redirect->job->output.label) {
        append(out, bytes, length);
        return;
    }
    bool *mid_line = &redirect->sources[rank].mid_line[stream - 1];
    char *label = expand(redirect, redirect->job->output.label, rank, stream);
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

int redirect_apply(struct redirect *redirect, int rank, int stream, const char *bytes,
                   size_t length, struct evbuffer *out, struct pin_error *err)
{
    bool has_file = redirect->job->output.files[stream - 1];
    append_labelled(redirect, rank, stream, bytes, length, has_file ? redirect->scratch : out);
    if (!has_file || !length)
        return 0;
    size_t size = evbuffer_get_length(redirect->scratch);
    if (redirect->job->output.files_copy)
        append(out, must(evbuffer_pullup(redirect->scratch, -1)), size);
    int result = write_file(redirect, rank, stream, redirect->scratch, err);
    evbuffer_drain(redirect->scratch, size);
    return result;
}
