#include "launcher/agent/watch/shm_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "launcher/util/value.h"
#include "libpin/sys/memory.h"
#include "libpin/sys/proc.h"

enum { NOTICEABLE = 1 << 20, BLOCK = 512, NANOSECONDS = 1000000000 };

struct shm_file {
    char *path;
    uint64_t device, inode;
    size_t local_rank;
    int64_t before, bytes; /* what it held before the job, and now */
    bool exists;
};

static int64_t host_shared_memory(void)
{
    char text[4096];
    pin_read_textf(text, sizeof text, "/proc/meminfo");
    return pin_memory_figure(text, "Shmem:") * 1024;
}

void shm_files_init(struct shm_files *files)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now); /* the clock of files */
    *files = (struct shm_files){.began = (int64_t)now.tv_sec * NANOSECONDS + now.tv_nsec};
}

static bool inspect(int folder, const char *name, struct statx *info)
{
    return statx(folder, name, 0, STATX_BASIC_STATS | STATX_BTIME, info) == 0;
}

static bool is_same(const struct shm_file *file, const struct statx *info)
{
    return file->inode == info->stx_ino && file->device == info->stx_dev_minor;
}

bool shm_files_begin_look(struct shm_files *files)
{
    int64_t host_bytes = host_shared_memory();
    if (llabs(host_bytes - files->host_bytes) < NOTICEABLE)
        return false;
    files->host_bytes = host_bytes;
    size_t kept = 0;
    for (struct shm_file *file = files->items; file < files->items + files->count; file++) {
        struct statx info;
        if (!file->exists) {
            free(file->path);
            continue;
        }
        file->exists = inspect(AT_FDCWD, file->path, &info) && is_same(file, &info);
        file->bytes = file->exists ? (int64_t)info.stx_blocks * BLOCK : 0;
        files->items[kept++] = *file;
    }
    files->count = kept;
    return true;
}

static bool is_new(const struct shm_files *files, const struct statx *info)
{
    return (info->stx_mask & STATX_BTIME) &&
           info->stx_btime.tv_sec * NANOSECONDS + info->stx_btime.tv_nsec >= files->began;
}

static void note(struct shm_files *files, const char *path, const struct statx *info,
                 size_t local_rank)
{
    int64_t bytes = (int64_t)info->stx_blocks * BLOCK;
    size_t i = 0;
    while (i < files->count && !is_same(&files->items[i], info))
        i++;
    if (i == files->count) {
        files->items = xgrow(files->items, files->count++, sizeof *files->items);
        files->items[i] = (struct shm_file){xstrdup(path), info->stx_dev_minor, info->stx_ino,
                                            local_rank, .before = is_new(files, info) ? 0 : bytes};
    }
    files->items[i].bytes = bytes;
    files->items[i].exists = true;
}

/* Files are chosen by name, since asking a network file system about one could hang. */
void shm_files_look_at(struct shm_files *files, pid_t process, size_t local_rank)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat link;
        struct statx info;
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, path, sizeof path - 1);
        path[MAX(length, 0)] = '\0';
        if ((after_prefix(path, "/dev/shm/") || after_prefix(path, "/memfd:")) &&
            fstatat(dirfd(folder), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
            (link.st_mode & S_IWUSR) && inspect(dirfd(folder), entry->d_name, &info))
            note(files, path, &info, local_rank);
    }
    closedir(folder);
}

int64_t shm_files_size(const struct shm_files *files, size_t local_rank)
{
    int64_t sum = 0;
    for (size_t i = 0; i < files->count; i++) {
        if (files->items[i].local_rank == local_rank)
            sum += MAX(files->items[i].bytes - files->items[i].before, 0);
    }
    return sum;
}
