#include "ledger.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void rt_ledger_free(struct rt_ledger *ledger)
{
    rt_buffer_free(&ledger->records);
    rt_map_free(&ledger->positions);
    *ledger = (struct rt_ledger){0};
}

static int note_position(struct rt_ledger *ledger, size_t index, size_t size)
{
    const struct rt_ledger_key *key = rt_ledger_at(ledger, index, size);
    return rt_map_put(&ledger->positions, key->id, (uint32_t)index + 1);
}

int rt_ledger_add(struct rt_ledger *ledger, const void *record, size_t size)
{
    if (!rt_buffer_reserve(&ledger->records, size))
        return -ENOMEM;
    struct rt_ledger_key *key = memcpy(rt_ledger_at(ledger, ledger->count, size), record, size);
    key->turn = ledger->turns++;
    if (note_position(ledger, ledger->count, size))
        return -ENOMEM;
    ledger->records.size = ++ledger->count * size;
    return 0;
}

bool rt_ledger_take(struct rt_ledger *ledger, uint64_t id, void *record, size_t size)
{
    size_t position = rt_map_get(&ledger->positions, id);
    if (!position)
        return false;
    void *slot = rt_ledger_at(ledger, position - 1, size);
    memcpy(record, slot, size);
    rt_map_remove(&ledger->positions, id);
    ledger->records.size = --ledger->count * size;
    if (position <= ledger->count) {
        memcpy(slot, rt_ledger_at(ledger, ledger->count, size), size);
        /* The map has just lost a key, so it needs no memory. */
        note_position(ledger, position - 1, size);
    }
    return true;
}

void rt_ledger_pop(struct rt_ledger *ledger, void *record, size_t size)
{
    const struct rt_ledger_key *last = rt_ledger_at(ledger, ledger->count - 1, size);
    rt_ledger_take(ledger, last->id, record, size);
}

static int compare_turns(const void *left, const void *right)
{
    uint64_t first = ((const struct rt_ledger_key *)left)->turn;
    uint64_t second = ((const struct rt_ledger_key *)right)->turn;
    return (first < second) - (first > second);
}

int rt_ledger_sort(struct rt_ledger *ledger, size_t size)
{
    if (ledger->count)
        qsort(ledger->records.bytes, ledger->count, size, compare_turns);
    for (size_t index = 0; index < ledger->count; index++)
        if (note_position(ledger, index, size))
            return -ENOMEM;
    return 0;
}
