/* Gathers a piece's synopsis while the piece is written. A synopsis is only a short cut, so one that grows
 * too large, or lacks memory, is given up and nothing fails. Zeroed is the start of a piece. */
#ifndef RT_SYNOPSIS_BUILDER_H
#define RT_SYNOPSIS_BUILDER_H

#include "roster.h"

/* Rows that may still change. */
struct rt_open_rows {
    uint64_t (*rows)[RT_ROW_COLUMNS];
    size_t count;
    size_t capacity;
    struct rt_map positions; /* plus 1 */
};

struct rt_synopsis_builder {
    /* These two are the writer's to add to: by kind, the events, and what they stand for beyond one each. */
    uint64_t stored[RT_EVENT_CALL + 1];
    uint64_t surplus[RT_EVENT_CALL + 1]; /* wraps around for those that stand for none */

    bool is_given_up;
    uint64_t bytes; /* of the piece so far */
    size_t row_bytes;
    struct rt_dictionary dictionary;
    struct rt_open_rows members[2]; /* processes and threads; by key, its latest */
    struct rt_open_rows remarks;    /* by reason, this epoch's loss */
    struct rt_rows uses;
    struct rt_map known_uses;
    struct rt_rows epochs;
    uint64_t last_time; /* of the last row of those */

    /* The current epoch. */
    size_t earlier_threads; /* rows */
    uint64_t epoch_bytes;
    uint64_t epoch_chunks;
    uint64_t first_time;
    bool has_first_time;
    uint16_t *recent_uses; /* by string: the column, plus 1, in which it was last used */
    size_t recent_capacity;
};

/* Leaves it zeroed. */
void rt_synopsis_builder_free(struct rt_synopsis_builder *builder);

/* Takes each event other than a call or a return, as it is stored. */
void rt_synopsis_note_event(struct rt_synopsis_builder *builder, const struct rt_dictionary *dictionary,
                            const struct rt_event *event);
/* The slow part of the next. */
void rt_synopsis_add_use(struct rt_synopsis_builder *builder, const struct rt_dictionary *dictionary,
                         unsigned column, uint32_t string);
/* A string is in that column of an events block. */
static inline void rt_synopsis_note_use(struct rt_synopsis_builder *builder,
                                        const struct rt_dictionary *dictionary, unsigned column,
                                        uint32_t string)
{
    if (string && (string >= builder->recent_capacity || builder->recent_uses[string] != column + 1))
        rt_synopsis_add_use(builder, dictionary, column, string);
}

/* Takes a chunk's new entries and rows, before they are written. */
void rt_synopsis_note_chunk(struct rt_synopsis_builder *builder, const struct rt_header *header,
                            const struct rt_dictionary *dictionary, const struct rt_roster *roster);
/* That chunk came to so many bytes. */
void rt_synopsis_note_size(struct rt_synopsis_builder *builder, size_t size);
/* `last_time` is that of the epoch's last chunk. */
void rt_synopsis_end_epoch(struct rt_synopsis_builder *builder, uint64_t last_time, uint32_t time_unit);

/* About the most that the block takes. */
size_t rt_synopsis_size(const struct rt_synopsis_builder *builder);
/* Appends the block, after the last epoch's end, and says whether there was one to append. */
bool rt_synopsis_put(struct rt_synopsis_builder *builder, const struct rt_dictionary *dictionary,
                     const struct rt_roster *roster, struct rt_buffer *out);

#endif
