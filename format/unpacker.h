/* Turns a chunk's zstd frame into its payload. Zeroed is ready to use. */
#ifndef RT_UNPACKER_H
#define RT_UNPACKER_H

#include "buffer.h"
#include "chunk.h"

#include <pthread.h>

struct rt_unpacker {
    struct ZSTD_DCtx_s *context;
    struct rt_buffer payload; /* the result, of the size that the header gives */
};

void rt_unpacker_free(struct rt_unpacker *unpacker);
/* Returns 0, -EBADMSG or -ENOMEM. */
int rt_unpacker_unpack(struct rt_unpacker *unpacker, const struct rt_header *header, const uint8_t *packed);

/* The next chunk, on its way through an unpacker on another thread. Zeroed has none. */
struct rt_unpacking {
    bool has_thread;
    pthread_t thread;
    struct rt_unpacker unpacker;
    struct rt_header header;
    const uint8_t *packed;
    int result;
};

void rt_unpacking_free(struct rt_unpacking *unpacking);
/* Whether a thread for this chunk pays, and takes little memory. */
bool rt_unpacking_suits(const struct rt_header *header);
/* `packed` must stay until rt_unpacking_finish. */
void rt_unpacking_start(struct rt_unpacking *unpacking, const struct rt_header *header,
                        const uint8_t *packed);
/* Waits, and says whether a chunk was started and is now in `unpacker`. */
bool rt_unpacking_finish(struct rt_unpacking *unpacking);

#endif
