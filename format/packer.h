/* Turns a payload into a finished chunk: header, checksums and zstd frame. Zeroed is ready to use. */
#ifndef RT_PACKER_H
#define RT_PACKER_H

#include "buffer.h"
#include "chunk.h"

#include <pthread.h>

struct rt_packer {
    struct ZSTD_CCtx_s *context;
    struct rt_buffer chunk; /* the result */
};

void rt_packer_free(struct rt_packer *packer);
/* Fills in the header's sizes and checksum. Returns 0 or a negative errno. */
int rt_packer_pack(struct rt_packer *packer, struct rt_header *header, const struct rt_buffer *payload,
                   int level);

/* One chunk on its way through a packer. Zeroed has none. */
struct rt_packing {
    bool is_pending; /* from its start to its finish */
    bool has_thread;
    pthread_t thread;
    struct rt_packer packer;
    struct rt_header header;
    struct rt_buffer payload; /* while another thread packs it */
    int level;
    int result;
};

void rt_packing_free(struct rt_packing *packing);
/* Packs at once or, if it may and that pays, on another thread. `payload` is then swapped for a spare. */
void rt_packing_start(struct rt_packing *packing, const struct rt_header *header, struct rt_buffer *payload,
                      int level, bool may_use_thread);
/* Waits until `packer.chunk` is ready. Returns as rt_packer_pack does. */
int rt_packing_finish(struct rt_packing *packing);

#endif
