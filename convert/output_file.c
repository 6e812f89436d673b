#include "output_file.h"

#include "fail.h"
#include "io.h"

#include <fcntl.h>
#include <rtrace/reader.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_LINKS 40

static bool is_standard_output(const struct stat *file)
{
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file->st_dev &&
           output.st_ino == file->st_ino;
}

static bool holds_capture(const char *path)
{
    char start[16];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = fd < 0 ? 0 : rt_read_some(fd, start, sizeof start);
    rt_close(&fd);
    return size > 0 && rt_is_capture(start, (size_t)size);
}

/* How much of the path names its folder, with the slash. */
static size_t folder_size(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

/* Renaming onto a link would replace the link, and leave the file that it names as it was. */
static int follow_links(struct rt_buffer *path)
{
    for (int count = 0; count < MOST_LINKS; count++) {
        char target[4096];
        ssize_t size = readlink(rt_buffer_string(path), target, sizeof target);
        if (size <= 0)
            return path->failed ? -ENOMEM : 0;
        if ((size_t)size == sizeof target)
            return -ENAMETOOLONG;
        path->size = target[0] == '/' ? 0 : folder_size(path->bytes);
        rt_buffer_put(path, target, (size_t)size);
    }
    return -ELOOP;
}

static mode_t default_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static int open_temporary(struct rt_output_file *destination, const char *path, mode_t mode)
{
    struct rt_buffer *temporary = &destination->temporary;
    rt_buffer_put_string(&destination->path, path);
    int result = follow_links(&destination->path);
    if (result)
        return result;
    rt_buffer_put(temporary, destination->path.bytes, folder_size(destination->path.bytes));
    rt_buffer_put_string(temporary, ".rt-convert-XXXXXX");
    rt_buffer_put_byte(temporary, 0);
    destination->fd = temporary->failed ? -1 : mkstemp(temporary->bytes);
    if (destination->fd < 0) {
        temporary->size = 0;
        return temporary->failed ? -ENOMEM : rt_errno();
    }
    /* Some file systems have no modes, and the file is no worse for that. */
    (void)fchmod(destination->fd, mode);
    return 0;
}

static int open_existing(struct rt_output_file *destination, const char *path, const struct stat *status,
                         mode_t mode)
{
    if (is_standard_output(status)) {
        *destination = (struct rt_output_file){.fd = STDOUT_FILENO, .is_stdout = true};
        return 0;
    }
    if (S_ISREG(status->st_mode))
        return access(path, W_OK) ? rt_errno() : open_temporary(destination, path, mode);
    destination->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return destination->fd < 0 ? rt_errno() : 0;
}

int rt_output_file_open(struct rt_output_file *destination, const char *path, bool is_private,
                        struct rt_error *error)
{
    bool is_stdout = strcmp(path, "-") == 0;
    *destination = (struct rt_output_file){.fd = is_stdout ? STDOUT_FILENO : -1, .is_stdout = is_stdout};
    if (is_stdout)
        return 0;
    struct stat status;
    int result = stat(path, &status) ? rt_errno() : 0;
    if (!result && S_ISREG(status.st_mode) && holds_capture(path))
        return rt_fail(error, -EEXIST,
                       "%s is a capture, and won't be overwritten; choose another name with -o", path);
    if (!result)
        result = open_existing(destination, path, &status, is_private ? 0600 : status.st_mode & 0777);
    else if (result == -ENOENT)
        result = open_temporary(destination, path, is_private ? 0600 : default_mode());
    return result ? rt_fail(error, result, "can't write %s: %s; choose another place with -o", path,
                            strerror(-result))
                  : 0;
}

int rt_output_file_commit(struct rt_output_file *destination)
{
    if (!destination->temporary.size)
        return 0;
    /* A network file system may report a full disk only now. */
    int closed = close(destination->fd);
    destination->fd = -1;
    if (closed || rename(destination->temporary.bytes, destination->path.bytes))
        return rt_errno();
    destination->temporary.size = 0;
    return 0;
}

void rt_output_file_close(struct rt_output_file *destination)
{
    if (!destination->is_stdout)
        rt_close(&destination->fd);
    if (destination->temporary.size)
        unlink(destination->temporary.bytes);
    rt_buffer_free(&destination->path);
    rt_buffer_free(&destination->temporary);
}
