#include "following.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a file that no recorder has locked may stand still. */
#define PATIENCE_SECONDS 10

/* Runs and epochs begin where they do for an analysis of all the files. */
static int note_chunk(struct rt_following *following, size_t file, uint64_t offset,
                      const struct rt_header *header)
{
    const struct rt_header *latest = &following->latest;
    bool has_start = header->flags & RT_CHUNK_STARTS_EPOCH;
    bool starts_run = !following->run_count || memcmp(header->id, latest->id, sizeof header->id) != 0 ||
                      header->sequence <= latest->sequence;
    if (RT_RESERVE(following->runs, following->run_capacity, following->run_count + 1) ||
        RT_RESERVE(following->epochs, following->epoch_capacity, following->epoch_count + 1))
        return -ENOMEM;
    if (starts_run) {
        struct rt_run_place *run = &following->runs[following->run_count++];
        memcpy(run->id, header->id, sizeof run->id);
        run->first_epoch = following->epoch_count;
    }
    if (starts_run || has_start || header->epoch != latest->epoch)
        following->epochs[following->epoch_count++] = (struct rt_epoch_place){
            file, offset, (uint32_t)following->run_count - 1, has_start, header->first_time};
    struct rt_epoch_place *epoch = &following->epochs[following->epoch_count - 1];
    epoch->first_time = RT_MIN(epoch->first_time, header->first_time);
    epoch->last_time = RT_MAX(epoch->last_time, header->last_time);
    following->runs[epoch->run].end = RT_MAX(following->runs[epoch->run].end, header->last_time);
    following->latest = following->files[file].latest = *header;
    following->files[file].latest_offset = offset;
    following->files[file].has_chunk = true;
    return 0;
}

/* Hops from header to header. After damage it searches, from inside the chunk before: that may have been cut
 * short and had another capture appended. */
static int scan(struct rt_following *following, size_t index, uint64_t end)
{
    const struct rt_followed_file *file = &following->files[index];
    for (uint64_t offset = following->position;;) {
        struct rt_header header;
        size_t size = rt_header_at(file->fd, offset, end, &header);
        if (size && offset + size + header.packed_size <= end) {
            if (note_chunk(following, index, offset, &header))
                return -ENOMEM;
            following->searched = offset + size;
            following->position = offset += size + header.packed_size;
            continue;
        }
        uint64_t from = size ? RT_MAX(following->searched, offset + size) : following->searched;
        /* What is no capture at all is for the reader to refuse, which gives up as early. */
        uint64_t limit = following->position ? end : RT_MIN(end, RT_MAX_PAYLOAD + 2 * RT_HEADER_SIZE_MAX);
        if (offset == end || (offset = rt_header_find(file->fd, from, limit, &header)) == limit) {
            if (following->position < end && end > RT_HEADER_SIZE_MAX && !size)
                following->searched = RT_MAX(following->searched, end - RT_HEADER_SIZE_MAX);
            return 0;
        }
    }
}

static struct rt_followed_file *last_file(const struct rt_following *following)
{
    return &following->files[following->file_count - 1];
}

static void set_size(struct rt_following *following, struct rt_followed_file *file, uint64_t size)
{
    following->bytes += size - file->size;
    file->size = size;
}

/* rt-record holds a lock on its file for as long as it lives. */
static bool is_locked(int fd)
{
    struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* A recorder that keeps the file after an end record has another run to add. */
static bool has_ended(const struct rt_following *following, bool has_writer)
{
    return !has_writer && following->position && following->position == following->seen_size &&
           following->latest.flags & RT_CHUNK_ENDS_PIECE;
}

static bool could_become_capture(const struct rt_following *following)
{
    uint8_t bytes[RT_HEADER_PREFIX];
    ssize_t count =
        rt_read_range(last_file(following)->fd, &(uint64_t){0}, sizeof bytes, bytes, sizeof bytes);
    return following->position ||
           (count ? count > 0 && rt_header_starts(bytes, (size_t)count) : following->was_locked);
}

static int open_file(struct rt_followed_file *file, const char *name, struct stat *status,
                     struct rt_error *error)
{
    bool is_stdin = strcmp(name, "-") == 0;
    file->name = is_stdin ? "standard input" : name;
    file->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                        : open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->fd < 0 || fstat(file->fd, status)) {
        int code = rt_errno();
        return rt_fail(error, code, "can't open %s: %s", file->name, strerror(-code));
    }
    if (S_ISDIR(status->st_mode))
        return rt_fail(error, -EISDIR, "%s is a directory; name the captures in it", file->name);
    if (!S_ISREG(status->st_mode))
        return rt_fail(error, -ESPIPE,
                       "%s is not a file, and this reads a capture more than once; write it to a file, which "
                       "may still be growing",
                       file->name);
    return 0;
}

int rt_following_open(struct rt_following *following, char *const *names, struct rt_error *error)
{
    size_t count = 0;
    while (names[count])
        count++;
    *following = (struct rt_following){RT_FOLLOWING_OVER, rt_allocate(count, sizeof *following->files)};
    if (!following->files || !count)
        return count ? rt_fail_memory(error) : rt_fail(error, -EINVAL, "no capture was named");
    struct stat status = {0};
    for (size_t index = 0; index < count; index++) {
        struct rt_followed_file *file = &following->files[following->file_count++];
        int result = open_file(file, names[index], &status, error);
        if (result)
            return result;
        following->was_locked = is_locked(file->fd);
        following->position = following->searched = 0;
        following->seen_size = (uint64_t)status.st_size;
        set_size(following, file, following->seen_size);
        if (scan(following, index, file->size))
            return rt_fail_memory(error);
    }
    double age = difftime(time(NULL), status.st_mtime);
    bool is_fresh = age < PATIENCE_SECONDS;
    following->grew_at = rt_now() - (is_fresh && age > 0 ? (uint64_t)age * RT_SECOND : 0);
    if (!has_ended(following, following->was_locked) && could_become_capture(following) &&
        (following->was_locked || is_fresh)) {
        following->state = RT_FOLLOWING_LIVE;
        set_size(following, last_file(following), following->position);
    }
    return 0;
}

void rt_following_close(struct rt_following *following)
{
    for (size_t index = 0; index < following->file_count; index++)
        rt_close(&following->files[index].fd);
    rt_free(following->files);
    rt_free(following->epochs);
    rt_free(following->runs);
    *following = (struct rt_following){0};
}

static bool is_intact(const struct rt_followed_file *file, uint64_t size)
{
    struct rt_header header;
    return size >= file->size &&
           (!file->has_chunk || (rt_header_at(file->fd, file->latest_offset, size, &header) &&
                                 memcmp(header.id, file->latest.id, sizeof header.id) == 0 &&
                                 header.packed_checksum == file->latest.packed_checksum));
}

void rt_following_check_earlier(struct rt_following *following)
{
    struct stat status;
    for (const struct rt_followed_file *file = following->files; file < last_file(following); file++)
        if (fstat(file->fd, &status) || !is_intact(file, (uint64_t)status.st_size))
            following->state = RT_FOLLOWING_TRUNCATED;
}

static bool has_lost_name(const struct rt_followed_file *file, const struct stat *status)
{
    struct stat named;
    if (strcmp(file->name, "standard input") == 0)
        return false;
    return stat(file->name, &named) ? errno == ENOENT
                                    : named.st_dev != status->st_dev || named.st_ino != status->st_ino;
}

int rt_following_poll(struct rt_following *following, struct rt_error *error)
{
    struct rt_followed_file *file = last_file(following);
    /* Before the size, so that whatever a recorder wrote before it left is seen. */
    bool has_writer = is_locked(file->fd);
    struct stat status;
    if (fstat(file->fd, &status)) {
        int code = rt_errno();
        return rt_fail(error, code, "can't follow %s: %s", file->name, strerror(-code));
    }
    uint64_t size = (uint64_t)status.st_size;
    if (!is_intact(file, size))
        following->state = RT_FOLLOWING_TRUNCATED;
    if (following->state == RT_FOLLOWING_OVER && has_lost_name(file, &status))
        following->state = RT_FOLLOWING_REPLACED;
    if (following->state != RT_FOLLOWING_LIVE)
        return 0;
    if (size != following->seen_size) {
        following->seen_size = size;
        following->grew_at = rt_now();
        if (scan(following, following->file_count - 1, size))
            return rt_fail_memory(error);
    }
    following->was_locked |= has_writer;
    if (has_ended(following, has_writer))
        following->state = RT_FOLLOWING_OVER;
    else if (has_lost_name(file, &status))
        following->state = RT_FOLLOWING_REPLACED;
    else if (following->was_locked && !has_writer)
        following->state = RT_FOLLOWING_ABANDONED;
    else if (!has_writer && rt_now() - following->grew_at > PATIENCE_SECONDS * RT_SECOND)
        following->state = RT_FOLLOWING_SILENT;
    bool may_grow = following->state == RT_FOLLOWING_LIVE || following->state == RT_FOLLOWING_REPLACED;
    set_size(following, file, may_grow ? RT_MAX(following->position, file->size) : size);
    return 0;
}

const char *rt_following_trouble(const struct rt_following *following)
{
    switch (following->state) {
    case RT_FOLLOWING_ABANDONED:
        return "The recorder died without finishing the capture.";
    case RT_FOLLOWING_SILENT:
        return "The capture has stopped growing, and has no end record: its writer seems to have died.";
    case RT_FOLLOWING_REPLACED:
        return "The file was replaced or removed after it was opened; this is the old one, up to then.";
    case RT_FOLLOWING_TRUNCATED:
        return "The file was truncated or overwritten after it was opened; start again to see what it holds "
               "now.";
    default:
        return NULL;
    }
}
