/* Lists the private text in captures: all that privacy.h and public_paths.h don't allow, by topic, and
 * whatever else is in their tables. It also lists their modules. A zeroed struct is empty. */
#ifndef RT_INVENTORY_H
#define RT_INVENTORY_H

#include "interner.h"
#include "privacy.h"

#include <rtrace/reader.h>

struct rt_inventory {
    struct rt_interner found[RT_TOPIC_COUNT]; /* as UTF-8 where it can be; whoever shows it escapes it */
    struct rt_interner modules;               /* each its build id, a NUL and its path */
    bool failed;

    /* The current epoch. */
    uint32_t string_count;
    uint32_t method_count;
    bool is_redacted;
    bool is_synopsis_due; /* the current chunk has not been searched for one */
    uint32_t *topics;     /* by string: a bit for each under which it was looked at */
    size_t topic_capacity;
    struct rt_interner strings; /* all of them, to find those that nothing refers to */
    bool *is_claimed;
    size_t claimed_capacity;
    struct rt_buffer scratch;
    struct rt_buffer decoded;
};

void rt_inventory_free(struct rt_inventory *inventory);
/* Takes each event that rt_reader_next gives. These return 0 or -ENOMEM. */
int rt_inventory_note(struct rt_inventory *inventory, const struct rt_reader *reader,
                      const struct rt_event *event);
/* Follows that for an end record. A synopsis repeats the text of chunks that may be damaged or gone. */
int rt_inventory_note_synopsis(struct rt_inventory *inventory, struct rt_reader *reader);
int rt_inventory_end_epoch(struct rt_inventory *inventory);
int rt_inventory_finish(struct rt_inventory *inventory);

/* The next events bring tables that hold all of the current ones' text, under other ids. */
void rt_inventory_forget_epoch(struct rt_inventory *inventory);

#endif
