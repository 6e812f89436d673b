/* Turns a payload into a finished chunk: header, checksums and zstd frame. Zeroed is ready to use. */
#ifndef RT_PACKER_H
#define RT_PACKER_H

#include "buffer.h"
#include "chunk.h"

struct rt_packer {
    struct ZSTD_CCtx_s *context;
    struct rt_buffer chunk; /* the result */
};

void rt_packer_free(struct rt_packer *packer);
/* Fills in the header's sizes and checksum. Returns 0 or a negative errno. */
int rt_packer_pack(struct rt_packer *packer, struct rt_header *header, const struct rt_buffer *payload,
                   int level);

#endif
