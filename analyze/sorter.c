#include "sorter.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <stdlib.h>
#include <unistd.h>

#define BATCH_BYTES (4 << 20)

struct rt_sorter_entry {
    struct rt_sorted item;
    size_t start; /* in `texts` */
};

void rt_sorter_free(struct rt_sorter *sorter)
{
    rt_spool_close(&sorter->file);
    rt_free(sorter->batch_ends);
    rt_free(sorter->entries);
    rt_buffer_free(&sorter->texts);
    *sorter = (struct rt_sorter){0};
}

static int compare(const void *left, const void *right)
{
    const struct rt_sorter_entry *a = left;
    const struct rt_sorter_entry *b = right;
    if (a->item.key != b->item.key)
        return a->item.key < b->item.key ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

void rt_sorter_finish(struct rt_sorter *sorter)
{
    if (sorter->count)
        qsort(sorter->entries, sorter->count, sizeof *sorter->entries, compare);
}

static uint64_t batch_start(const struct rt_sorter *sorter, size_t batch)
{
    return batch ? sorter->batch_ends[batch - 1] : 0;
}

/* In the file, each text follows its item. */
static int spill(struct rt_sorter *sorter)
{
    uint64_t start = batch_start(sorter, sorter->batch_count);
    if (!rt_spool_has_room(start))
        return -E2BIG;
    if (RT_RESERVE(sorter->batch_ends, sorter->batch_capacity, sorter->batch_count + 1))
        return -ENOMEM;
    rt_sorter_finish(sorter);
    struct rt_buffer batch = {0};
    for (const struct rt_sorter_entry *entry = sorter->entries; entry < sorter->entries + sorter->count;
         entry++) {
        rt_buffer_put(&batch, &entry->item, sizeof entry->item);
        rt_buffer_put(&batch, sorter->texts.bytes + entry->start, entry->item.size);
    }
    int result = batch.failed ? -ENOMEM : rt_spool_open(&sorter->file);
    if (!result)
        result = rt_write_all(sorter->file.fd, batch.bytes, batch.size);
    sorter->batch_ends[sorter->batch_count++] = start + batch.size;
    sorter->count = sorter->texts.size = 0;
    rt_buffer_free(&batch);
    return result;
}

int rt_sorter_add(struct rt_sorter *sorter, struct rt_sorted item, const char *text)
{
    size_t start = sorter->texts.size;
    rt_buffer_put(&sorter->texts, text, item.size);
    if (sorter->texts.failed || RT_RESERVE(sorter->entries, sorter->capacity, sorter->count + 1))
        return -ENOMEM;
    sorter->entries[sorter->count++] = (struct rt_sorter_entry){item, start};
    return sorter->texts.size + sorter->count * sizeof *sorter->entries > BATCH_BYTES ? spill(sorter) : 0;
}

/* At the next text of a batch in the file. */
struct cursor {
    struct rt_sorted item;
    uint64_t text; /* where that is; past `end` if the batch has no more */
    uint64_t end;
};

static int read_at(const struct rt_sorter *sorter, void *bytes, size_t size, uint64_t offset)
{
    ssize_t count = pread(sorter->file.fd, bytes, size, (off_t)offset);
    return count < 0 ? rt_errno() : (size_t)count == size ? 0 : -EIO;
}

static int move_to(const struct rt_sorter *sorter, struct cursor *cursor, uint64_t offset)
{
    cursor->text = offset + sizeof cursor->item;
    return offset < cursor->end ? read_at(sorter, &cursor->item, sizeof cursor->item, offset) : 0;
}

static struct cursor *first_of(struct cursor *cursors, size_t count)
{
    struct cursor *first = NULL;
    for (size_t index = 0; index < count; index++)
        if (cursors[index].text <= cursors[index].end &&
            (!first || cursors[index].item.key < first->item.key))
            first = &cursors[index];
    return first;
}

static int give(const struct rt_sorter *sorter, struct cursor *cursor, struct rt_buffer *text,
                rt_sorted_reader *reader, void *context)
{
    int result = rt_buffer_reserve(text, cursor->item.size)
                     ? read_at(sorter, text->bytes, cursor->item.size, cursor->text)
                     : -ENOMEM;
    if (!result)
        result = reader(&cursor->item, text->bytes, context);
    return result ? result : move_to(sorter, cursor, cursor->text + cursor->item.size);
}

int rt_sorter_read(const struct rt_sorter *sorter, rt_sorted_reader *reader, void *context)
{
    struct cursor *cursors = rt_allocate(sorter->batch_count + 1, sizeof *cursors);
    if (!cursors)
        return -ENOMEM;
    struct rt_buffer text = {0};
    int result = 0;
    for (size_t batch = 0; !result && batch < sorter->batch_count; batch++) {
        cursors[batch].end = sorter->batch_ends[batch];
        result = move_to(sorter, &cursors[batch], batch_start(sorter, batch));
    }
    for (size_t next = 0; !result;) {
        struct cursor *cursor = first_of(cursors, sorter->batch_count);
        if (next < sorter->count && (!cursor || sorter->entries[next].item.key < cursor->item.key)) {
            const struct rt_sorter_entry *entry = &sorter->entries[next++];
            result = reader(&entry->item, sorter->texts.bytes + entry->start, context);
        } else if (cursor) {
            result = give(sorter, cursor, &text, reader, context);
        } else {
            break;
        }
    }
    rt_buffer_free(&text);
    rt_free(cursors);
    return result;
}
