#include "destination.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "units.h"

#include <fcntl.h>
#include <poll.h>
#include <rtrace/reader.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    SPARE_ROOM = 4096,
    POLL_MILLISECONDS = 50
};

/* rbspy's -o takes a format, and people bring the habit along. */
static const struct {
    const char *typed;
    const char *format;
} format_names[] = {
    {"flamegraph", "flamegraph"},
    {"speedscope", "speedscope"},
    {"pprof", "pprof"},
    {"folded", "folded"},
    {"collapsed", "folded"},
    {"chrome", "chrome"},
    {"callgrind", "pprof"},
    {"summary", "flamegraph"},
    {"summary-by-line", "flamegraph"},
    {"summary_by_line", "flamegraph"},
};

int rt_destination_name(const char *pattern, pid_t pid, struct rt_path *path, struct rt_error *error)
{
    for (size_t index = 0; index < RT_COUNT(format_names); index++)
        if (strcmp(pattern, format_names[index].typed) == 0)
            return rt_fail(error, -EINVAL,
                           "-o names the capture's file, not a format. Record with -o app.rtf, then run\n"
                           "rt-convert app.rtf --to %s\n(For a file that really has this name, use -o ./%s.)",
                           format_names[index].format, pattern);
    rt_path_clear(path);
    char stamp[32] = "";
    struct tm local;
    if (localtime_r(&(time_t){time(NULL)}, &local))
        strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &local);
    for (; *pattern; pattern++) {
        char code = *pattern == '%' && pattern[1] && strchr("pt%", pattern[1]) ? *++pattern : '\0';
        if (code == 'p')
            rt_path_append(path, "%d", pid);
        else if (code == 't')
            rt_path_append(path, "%s", stamp);
        else
            rt_path_append(path, "%c", *pattern);
    }
    return 0;
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool holds_capture(const char *path)
{
    char start[16];
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool is_capture =
        fd >= 0 && pread(fd, start, sizeof start, 0) == sizeof start && rt_is_capture(start, sizeof start);
    rt_close(&fd);
    return is_capture;
}

/* Only a capture is ever replaced unasked, and it moves to FILE.old. */
static int plan_to_keep_earlier(struct rt_destination *destination, struct rt_error *error)
{
    const char *path = destination->path.text;
    const char *obstacle = path;
    if (holds_capture(path)) {
        rt_path_append(&destination->old, "%s.old", path);
        obstacle = destination->old.text;
    }
    if (!exists(obstacle) || holds_capture(obstacle))
        return 0;
    return rt_fail(
        error, -EEXIST,
        "%s exists and is not a capture, or can't be read; choose another name, or add --force to replace %s",
        obstacle, obstacle == path ? "it" : "the earlier capture without keeping it");
}

/* Tells whoever follows the file that its writer is alive. The byte is one that nobody reads, because some
 * file systems enforce locks. Where there are none, followers go by the file's growth. */
static void mark_as_written(int fd)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1};
    fcntl(fd, F_OFD_SETLK, &lock);
}

static int create(struct rt_destination *destination, bool force, struct rt_error *error)
{
    const char *path = destination->path.text;
    int result = force ? 0 : plan_to_keep_earlier(destination, error);
    if (result)
        return result;
    rt_path_append(&destination->temporary, "%.*s.rt-record-XXXXXX",
                   (int)rt_path_folder_size(&destination->path), path);
    destination->fd = mkostemp(destination->temporary.text, O_CLOEXEC);
    destination->is_file = destination->fd >= 0;
    if (destination->is_file) {
        mark_as_written(destination->fd);
        return 0;
    }
    rt_path_clear(&destination->temporary);
    return rt_fail(error, -EIO, "can't create %s: %s%s", path, strerror(errno),
                   errno == EACCES && getenv("SUDO_UID")
                       ? " (under sudo, the file is created with your own rights)"
                       : "");
}

bool rt_destination_is_stdout(const char *pattern)
{
    struct stat named;
    struct stat out;
    return strcmp(pattern, "-") == 0 ||
           (stat(pattern, &named) == 0 && fstat(STDOUT_FILENO, &out) == 0 && !S_ISCHR(out.st_mode) &&
            named.st_dev == out.st_dev && named.st_ino == out.st_ino);
}

bool rt_destination_is_stream(const char *pattern)
{
    struct stat status;
    return rt_destination_is_stdout(pattern) || (stat(pattern, &status) == 0 && !S_ISREG(status.st_mode));
}

int rt_destination_open(struct rt_destination *destination, const struct rt_path *name, bool force,
                        struct rt_error *error)
{
    const char *path = name->text;
    *destination = (struct rt_destination){.fd = -1};
    if (rt_destination_is_stdout(path)) {
        destination->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    } else {
        struct stat status;
        destination->path = *name;
        if (stat(path, &status) || S_ISREG(status.st_mode))
            return create(destination, force, error);
        if (!S_ISCHR(status.st_mode) && !S_ISFIFO(status.st_mode))
            return rt_fail(error, -EINVAL, "%s is %s; -o takes the name of a file", path,
                           S_ISDIR(status.st_mode) ? "a directory" : "a disk or a socket");
        destination->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        /* The name may have been pointed elsewhere since it was looked at. */
        if (destination->fd >= 0 &&
            (fstat(destination->fd, &status) || !(S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))))
            return rt_fail(error, -EINVAL, "%s changed while it was being opened", path);
    }
    if (destination->fd < 0)
        return rt_fail(error, -EIO, "can't write to %s: %s", path, strerror(errno));
    if (isatty(destination->fd))
        return rt_fail(error, -EINVAL, "a capture is binary, and %s is a terminal; use -o FILE, or a pipe",
                       *destination->path.text ? path : "stdout");
    return 0;
}

void rt_destination_take_over(struct rt_destination *destination, struct rt_baton *baton)
{
    destination->fd = baton->fd;
    destination->is_file = baton->is_file;
    destination->size = destination->inherited = baton->size;
    destination->path = baton->path;
    baton->fd = -1;
}

void rt_destination_hand_over(struct rt_destination *destination, struct rt_baton *baton)
{
    baton->fd = fcntl(destination->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    baton->is_file = destination->is_file;
    baton->size = destination->size;
    baton->path = destination->path;
}

int rt_destination_place(struct rt_destination *destination, struct rt_error *error)
{
    if (!*destination->temporary.text)
        return 0;
    const char *path = destination->path.text;
    const char *temporary = destination->temporary.text;
    if (exists(path)) {
        rt_path_append(&destination->displaced, "%s.old", temporary);
        if (rename(path, destination->displaced.text)) {
            rt_path_clear(&destination->displaced);
            return rt_fail(error, -EIO, "can't replace %s: %s", path, strerror(errno));
        }
    }
    if (rename(temporary, path))
        return rt_fail(error, -EIO, "can't create %s: %s", path, strerror(errno));
    rt_path_clear(&destination->temporary);
    destination->is_placed = true;
    return 0;
}

int rt_destination_place_new(struct rt_destination *destination, struct rt_error *error)
{
    if (!*destination->temporary.text)
        return 0;
    const char *path = destination->path.text;
    const char *temporary = destination->temporary.text;
    rt_path_clear(&destination->old);
    int result = renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_NOREPLACE) ? rt_errno() : 0;
    /* Some file systems, such as NFS, don't know the flag. */
    if (result == -EINVAL)
        result = exists(path) ? -EEXIST : rename(temporary, path) ? rt_errno() : 0;
    if (result)
        return rt_fail(error, result, "can't create %s: %s", path, strerror(-result));
    rt_path_clear(&destination->temporary);
    destination->is_placed = true;
    return 0;
}

int rt_destination_keep(struct rt_destination *destination, struct rt_error *error)
{
    const char *displaced = destination->displaced.text;
    int result = 0;
    if (*destination->old.text && rename(displaced, destination->old.text)) {
        result = rt_fail(error, -EIO, "the earlier capture can't be named %s (%s), so it is %s",
                         destination->old.text, strerror(errno), displaced);
        rt_path_clear(&destination->old);
    } else if (*displaced && !*destination->old.text) {
        unlink(displaced);
    }
    rt_path_clear(&destination->displaced);
    destination->is_placed = false;
    destination->inherited = 0;
    return result;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static int write_to_pipe(const struct rt_destination *destination, const char *bytes, size_t size)
{
    int result = 0;
    uint64_t last_progress = rt_now();
    uint64_t last_asked = last_progress;
    for (size_t done = 0; !result && done < size;) {
        bool has_room = poll(&(struct pollfd){destination->fd, POLLOUT}, 1, POLL_MILLISECONDS) > 0;
        uint64_t now = rt_now();
        if (has_room) {
            size_t step = RT_MIN(size - done, PIPE_BUF);
            result = rt_write_all(destination->fd, bytes + done, step);
            done += step;
            last_progress = now;
        }
        /* A reader that is slow but steady can keep one write going for minutes. */
        if (!result && done < size && now - last_asked >= POLL_MILLISECONDS * RT_MILLISECOND) {
            last_asked = now;
            result = destination->should_wait(destination->context, last_progress) ? 0 : -ETIMEDOUT;
        }
    }
    return result;
}

/* Claims disk space beyond the file's end for the next chunk and the last. */
static bool reserve_room(struct rt_destination *destination)
{
    uint64_t room = 2 * (uint64_t)destination->largest_chunk + destination->closing_size + SPARE_ROOM;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && destination->size + room > limit.rlim_cur)
        return false;
    return fallocate(destination->fd, FALLOC_FL_KEEP_SIZE, (off_t)destination->size, (off_t)room) == 0 ||
           (errno != ENOSPC && errno != EDQUOT);
}

int rt_destination_write(void *context, const void *bytes, size_t size)
{
    struct rt_destination *destination = context;
    int result = destination->is_file ? rt_write_all(destination->fd, bytes, size)
                                      : write_to_pipe(destination, bytes, size);
    if (result)
        return result;
    destination->size += size;
    destination->largest_chunk = RT_MAX(destination->largest_chunk, size);
    destination->is_nearly_full =
        destination->is_file && !destination->needs_no_reserve && !reserve_room(destination);
    return 0;
}

const char *rt_destination_explain(int code)
{
    return code == -ETIMEDOUT ? "its reader has stopped reading, or is too slow" : strerror(-code);
}

int rt_destination_finish(struct rt_destination *destination)
{
    /* Gives back the reserve, and with it any chunk that was only partly written. */
    int result =
        destination->is_file && ftruncate(destination->fd, (off_t)destination->size) ? rt_errno() : 0;
    if (close(destination->fd) && !result)
        result = rt_errno();
    destination->fd = -1;
    return result;
}

void rt_destination_close(struct rt_destination *destination)
{
    if (destination->inherited && destination->fd >= 0) {
        destination->size = destination->inherited;
        rt_destination_finish(destination);
    }
    if (*destination->temporary.text)
        unlink(destination->temporary.text);
    if (*destination->displaced.text)
        rename(destination->displaced.text, destination->path.text);
    else if (destination->is_placed)
        unlink(destination->path.text);
    rt_close(&destination->fd);
    rt_path_clear(&destination->displaced);
    rt_path_clear(&destination->temporary);
    rt_path_clear(&destination->old);
    destination->is_placed = destination->is_file = false;
}
