#include "spool.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCK_BYTES (RT_SPOOL_BLOCK * sizeof(struct rt_slice))
/* How many times the memory budget the file may take. */
#define DISK_FACTOR 16

void rt_spool_close(struct rt_spool *spool)
{
    if (spool->is_open)
        close(spool->fd);
    *spool = (struct rt_spool){0};
}

void rt_slice_list_free(struct rt_slice_list *list)
{
    rt_free(list->blocks);
    rt_free(list->tail);
    *list = (struct rt_slice_list){0};
}

const char *rt_spool_directory(void)
{
    const char *directory = getenv("TMPDIR");
    return directory && *directory ? directory : "/tmp";
}

bool rt_spool_has_room(uint64_t bytes)
{
    return bytes / DISK_FACTOR <= rt_budget_limit();
}

int rt_spool_open(struct rt_spool *spool)
{
    if (spool->is_open)
        return 0;
    struct rt_buffer path = {0};
    rt_buffer_printf(&path, "%s/rtrace-XXXXXX", rt_spool_directory());
    rt_buffer_put_byte(&path, 0);
    int result = -ENOMEM;
    if (!path.failed) {
        spool->fd = mkstemp(path.bytes);
        spool->is_open = spool->fd >= 0;
        result = spool->is_open && unlink(path.bytes) == 0 && fcntl(spool->fd, F_SETFD, FD_CLOEXEC) == 0
                     ? 0
                     : rt_errno();
    }
    rt_buffer_free(&path);
    return result;
}

static int spill(struct rt_spool *spool, struct rt_slice_list *list)
{
    size_t position = (size_t)(list->count / RT_SPOOL_BLOCK);
    if (spool->block_count == UINT32_MAX || !rt_spool_has_room((uint64_t)spool->block_count * BLOCK_BYTES))
        return -E2BIG;
    if (RT_RESERVE(list->blocks, list->block_capacity, position + 1))
        return -ENOMEM;
    int result = rt_spool_open(spool);
    if (!result)
        result = rt_write_all(spool->fd, list->tail, BLOCK_BYTES);
    if (!result)
        list->blocks[position] = spool->block_count++;
    return result;
}

int rt_spool_append(struct rt_spool *spool, struct rt_slice_list *list, const struct rt_slice *slice)
{
    size_t used = list->count % RT_SPOOL_BLOCK;
    if (RT_RESERVE(list->tail, list->tail_capacity, used + 1))
        return -ENOMEM;
    list->tail[used] = *slice;
    int result = used + 1 == RT_SPOOL_BLOCK ? spill(spool, list) : 0;
    list->count += !result;
    return result;
}

static off_t offset_of(const struct rt_slice_list *list, uint64_t index)
{
    return (off_t)((uint64_t)list->blocks[index / RT_SPOOL_BLOCK] * BLOCK_BYTES +
                   index % RT_SPOOL_BLOCK * sizeof(struct rt_slice));
}

static bool is_in_tail(const struct rt_slice_list *list, uint64_t index)
{
    return index / RT_SPOOL_BLOCK == list->count / RT_SPOOL_BLOCK;
}

static int check_transfer(ssize_t count, size_t wanted)
{
    return count < 0 ? rt_errno() : (size_t)count == wanted ? 0 : -EIO;
}

/* They are all in one block of the file. */
static int set_spilled_ends(const struct rt_spool *spool, const struct rt_slice_list *list,
                            const uint64_t *indexes, size_t count, uint64_t end)
{
    off_t offset = offset_of(list, indexes[0]);
    if (count == 1)
        return check_transfer(
            pwrite(spool->fd, &end, sizeof end, offset + (off_t)offsetof(struct rt_slice, end)), sizeof end);
    struct rt_slice slices[RT_SPOOL_BLOCK];
    size_t size = (size_t)(indexes[count - 1] - indexes[0] + 1) * sizeof *slices;
    int result = check_transfer(pread(spool->fd, slices, size, offset), size);
    for (size_t at = 0; at < count; at++)
        slices[indexes[at] - indexes[0]].end = end;
    return result ? result : check_transfer(pwrite(spool->fd, slices, size, offset), size);
}

int rt_spool_set_ends(const struct rt_spool *spool, struct rt_slice_list *list, const uint64_t *indexes,
                      size_t count, uint64_t end)
{
    for (; count && is_in_tail(list, indexes[count - 1]); count--)
        list->tail[indexes[count - 1] % RT_SPOOL_BLOCK].end = end;
    int result = 0;
    for (size_t first = 0, after = 0; !result && first < count; first = after) {
        while (after < count && indexes[after] / RT_SPOOL_BLOCK == indexes[first] / RT_SPOOL_BLOCK)
            after++;
        result = set_spilled_ends(spool, list, indexes + first, after - first, end);
    }
    return result;
}

int rt_spool_replace(const struct rt_spool *spool, struct rt_slice_list *list, uint64_t index,
                     const struct rt_slice *slice)
{
    if (!is_in_tail(list, index))
        return check_transfer(pwrite(spool->fd, slice, sizeof *slice, offset_of(list, index)), sizeof *slice);
    list->tail[index % RT_SPOOL_BLOCK] = *slice;
    return 0;
}

int rt_spool_read(const struct rt_spool *spool, const struct rt_slice_list *list, rt_slice_reader *reader,
                  void *context)
{
    struct rt_slice block[RT_SPOOL_BLOCK];
    int result = 0;
    for (uint64_t first = 0; !result && first < list->count; first += RT_SPOOL_BLOCK) {
        const struct rt_slice *slices = list->tail;
        if (!is_in_tail(list, first)) {
            result =
                check_transfer(pread(spool->fd, block, BLOCK_BYTES, offset_of(list, first)), BLOCK_BYTES);
            slices = block;
        }
        uint64_t count = RT_MIN(list->count - first, RT_SPOOL_BLOCK);
        for (size_t index = 0; !result && index < count; index++)
            result = reader(&slices[index], context);
    }
    return result;
}
