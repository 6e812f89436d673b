/* Finds the chunks in a file by magic and checksum, and the stretches between them that are none. */
#ifndef RT_SCANNER_H
#define RT_SCANNER_H

#include "buffer.h"
#include "chunk.h"

#include <rtrace/reader.h>

/* What rt-convert reads beside captures. */
#define RT_IMPORTED_JSON "stackprof's, speedscope's or a Chrome trace"
#define RT_IMPORTED_FORMATS "folded stacks, pprof, the text of perf script, or JSON that is " RT_IMPORTED_JSON

/* Zeroed but for `fd` is ready to use. */
struct rt_scanner {
    int fd;
    rt_byte_source *source; /* if set, it is read instead */
    void *context;
    struct rt_buffer window;
    size_t position; /* in the window */
    uint64_t offset; /* of that position in the file */
    bool has_sought; /* so the descriptor's own position is not used */
    bool at_end;
    int failure; /* of a read */
    bool found_header;
    uint64_t wasted; /* bytes checksummed in vain */
};

struct rt_scanned {
    uint64_t offset;
    uint64_t size;
    const uint8_t *packed; /* a whole chunk's zstd frame, valid until the next call; NULL for damage */
    enum rt_damage_kind damage;
    bool has_header; /* a damaged chunk may have one too */
    struct rt_header header;
};

/* What a file that starts so is, if it is one that people mistake for a capture; else NULL. */
const char *rt_lookalike(const void *bytes, size_t size);

void rt_scanner_free(struct rt_scanner *scanner);
/* Goes on from that offset of a regular file. */
void rt_scanner_seek(struct rt_scanner *scanner, uint64_t offset);
/* Returns 1, 0 at the end, or a negative errno as rt_reader_next does. */
int rt_scanner_next(struct rt_scanner *scanner, struct rt_scanned *scanned, struct rt_error *error);
/* If the next chunk is whole and `suits`, reads it without moving on or checking it, and returns its zstd
 * frame. That stays where it is until the scanner moves past it, or seeks. */
const uint8_t *rt_scanner_peek(struct rt_scanner *scanner, bool (*suits)(const struct rt_header *),
                               struct rt_header *header);

#endif
