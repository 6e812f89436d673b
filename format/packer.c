#include "packer.h"

#include "budget.h"

#include <errno.h>
#include <zstd.h>

/* A zstd block takes at least 4 bytes, so blocks of this size can't exceed the format's limit on expansion.
 */
enum {
    SMALL_BLOCK = 2 * RT_MAX_EXPANSION
};

void rt_packer_free(struct rt_packer *packer)
{
    ZSTD_freeCCtx(packer->context);
    rt_buffer_free(&packer->chunk);
}

/* Compresses behind the header's place, ending a zstd block every `step` bytes. */
static int compress(struct rt_packer *packer, const struct rt_buffer *payload, size_t step)
{
    rt_buffer_clear(&packer->chunk);
    if (!rt_buffer_reserve(&packer->chunk, RT_HEADER_SIZE + ZSTD_compressBound(payload->size)))
        return -ENOMEM;
    ZSTD_CCtx_reset(packer->context, ZSTD_reset_session_only);
    ZSTD_CCtx_setPledgedSrcSize(packer->context, payload->size);
    ZSTD_outBuffer out = {packer->chunk.bytes, packer->chunk.capacity, RT_HEADER_SIZE};
    for (ZSTD_inBuffer in = {payload->bytes, 0, 0}; in.size < payload->size;) {
        in.size = RT_MIN(in.size + step, payload->size);
        if (ZSTD_compressStream2(packer->context, &out, &in,
                                 in.size < payload->size ? ZSTD_e_flush : ZSTD_e_end))
            return -ENOMEM;
    }
    packer->chunk.size = out.pos;
    return 0;
}

int rt_packer_pack(struct rt_packer *packer, struct rt_header *header, const struct rt_buffer *payload,
                   int level)
{
    if (!packer->context)
        packer->context = ZSTD_createCCtx();
    if (!packer->context || payload->failed)
        return -ENOMEM;
    if (ZSTD_compressBound(payload->size) > RT_MAX_PAYLOAD)
        return -E2BIG;
    ZSTD_CCtx_setParameter(packer->context, ZSTD_c_compressionLevel, level);
    int result = compress(packer, payload, payload->size);
    if (!result && (uint64_t)(packer->chunk.size - RT_HEADER_SIZE) * RT_MAX_EXPANSION < payload->size)
        result = compress(packer, payload, SMALL_BLOCK);
    if (result)
        return result;
    uint8_t *bytes = (uint8_t *)packer->chunk.bytes;
    header->payload_size = (uint32_t)payload->size;
    header->packed_size = (uint32_t)(packer->chunk.size - RT_HEADER_SIZE);
    header->packed_checksum = rt_checksum(bytes + RT_HEADER_SIZE, header->packed_size);
    rt_header_encode(header, bytes);
    return 0;
}
