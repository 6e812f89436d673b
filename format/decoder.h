/* Decodes the chunks of an epoch, one after another, into tables and events. It knows nothing of files or of
 * other epochs. */
#ifndef RT_DECODER_H
#define RT_DECODER_H

#include "lanes.h"
#include "tables.h"
#include "unpacker.h"

/* Zeroed is ready to use. */
struct rt_decoder {
    struct rt_unpacker unpacker;
    struct rt_header header;
    struct rt_span blocks; /* those not read yet */
    uint64_t block_type;   /* of the last known block */
    bool may_have_gap;
    int early_failure;
    uint64_t bytes_read;   /* compressed */
    uint64_t lost_entries; /* that were made up for */
    struct rt_tables tables;
    struct rt_lanes lanes;

    uint64_t rows_left; /* in a block of processes or threads */
    struct rt_span columns[RT_ROW_COLUMNS];
    struct rt_meta *meta;
    size_t meta_capacity;
    struct rt_run run;
    struct rt_process process;
    struct rt_thread thread;
};

void rt_decoder_free(struct rt_decoder *decoder);

/* No more events come of the open chunk. */
void rt_decoder_drop_chunk(struct rt_decoder *decoder);

/* Both fail as rt_tables_add_rows does, after which the rest of the chunk is dropped. `packed` is NULL if
 * `unpacker` has the payload already. */
int rt_decoder_open(struct rt_decoder *decoder, const struct rt_header *header, const uint8_t *packed,
                    bool starts_epoch, bool follows_gap);
/* Reads ahead to the end of the open chunk's tables. A failure waits for rt_decoder_next. */
void rt_decoder_read_tables(struct rt_decoder *decoder);
/* Returns 1, or 0 at the chunk's end. */
int rt_decoder_next(struct rt_decoder *decoder, struct rt_event *event);

#endif
