/* Records of one size, found by id, that remember the order in which they came: a thread's suspended fibers,
 * or its open spans. Zeroed is empty. Every call is given the records' size. */
#ifndef RT_LEDGER_H
#define RT_LEDGER_H

#include "buffer.h"
#include "map.h"

/* A program may abandon fibers and spans without end, so a ledger's owner drops the older half at this. */
enum {
    RT_LEDGER_FULL = 1 << 15
};

/* The first member of each record. */
struct rt_ledger_key {
    uint64_t id;
    uint64_t turn; /* set by rt_ledger_add */
};

struct rt_ledger {
    struct rt_buffer records;
    size_t count;
    struct rt_map positions; /* by id: its index, plus 1 */
    uint64_t turns;
};

void rt_ledger_free(struct rt_ledger *ledger);

/* Valid until the ledger changes. */
static inline void *rt_ledger_at(const struct rt_ledger *ledger, size_t index, size_t size)
{
    return ledger->records.bytes + index * size;
}

/* Moves the record with this id out, if there is one. */
bool rt_ledger_take(struct rt_ledger *ledger, uint64_t id, void *record, size_t size);

/* These return 0 or -ENOMEM. */
/* Copies in a record whose id is not there yet. */
int rt_ledger_add(struct rt_ledger *ledger, const void *record, size_t size);
/* Puts the newest record first, until the next change. */
int rt_ledger_sort(struct rt_ledger *ledger, size_t size);

/* Moves the last record out. There must be one. */
void rt_ledger_pop(struct rt_ledger *ledger, void *record, size_t size);

#endif
