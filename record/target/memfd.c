#include "target/memfd.h"

#include "io.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

bool rt_is_memfd(const char *path, const char *name)
{
    char expected[96];
    snprintf(expected, sizeof expected, "/memfd:%s (deleted)", name);
    return strcmp(path, expected) == 0;
}

static bool is_named(int directory, const char *link, const char *name)
{
    char path[96];
    ssize_t size = readlinkat(directory, link, path, sizeof path - 1);
    path[size > 0 ? size : 0] = '\0';
    return rt_is_memfd(path, name);
}

/* The process may swap the descriptor at any moment, or give that name to another file. So it is held first,
 * and opened only if it is memory that has no other name. */
static int open_memfd(int directory, const char *link, const char *name)
{
    int place = openat(directory, link, O_PATH | O_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", place);
    struct stat status;
    struct statfs system;
    bool is_right = place >= 0 && is_named(AT_FDCWD, path, name) && fstatfs(place, &system) == 0 &&
                    system.f_type == TMPFS_MAGIC && fstat(place, &status) == 0 && S_ISREG(status.st_mode) &&
                    !status.st_nlink;
    int fd = is_right ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
    rt_close(&place);
    return fd;
}

int rt_memfd_each(const struct rt_handle *process, const char *name,
                  int (*visit)(void *context, int fd, int number), void *context)
{
    int directory = openat(process->member_directory, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = directory < 0 ? NULL : fdopendir(directory);
    if (!listing) {
        rt_close(&directory);
        return 0;
    }
    int result = 0;
    for (const struct dirent *entry; !result && (entry = readdir(listing));) {
        int fd = is_named(directory, entry->d_name, name) ? open_memfd(directory, entry->d_name, name) : -1;
        if (fd >= 0)
            result = visit(context, fd, (int)strtol(entry->d_name, NULL, 10));
        rt_close(&fd);
    }
    closedir(listing);
    return result;
}
