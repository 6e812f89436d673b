#include "packer.h"

#include "budget.h"

#include <errno.h>
#include <zstd.h>

/* A zstd block takes at least 4 bytes, so blocks of this size can't exceed the format's limit on expansion.
 */
enum {
    SMALL_BLOCK = 2 * RT_MAX_EXPANSION
};

enum {
    WORTH_A_THREAD = 128 << 10 /* bytes of payload */
};

void rt_packer_free(struct rt_packer *packer)
{
    ZSTD_freeCCtx(packer->context);
    rt_buffer_free(&packer->chunk);
}

/* With a valid level, zstd fails only for lack of memory. Its bound on the size holds only for a frame that
 * is made in one call, so a directive is repeated, with more room, until nothing of it is left. */
static int compress_part(struct rt_packer *packer, ZSTD_inBuffer *in, ZSTD_EndDirective directive)
{
    struct rt_buffer *chunk = &packer->chunk;
    for (size_t left = 1; left;) {
        if (!rt_buffer_reserve(chunk, ZSTD_compressBound(in->size - in->pos) + left))
            return -ENOMEM;
        ZSTD_outBuffer out = {chunk->bytes, chunk->capacity, chunk->size};
        left = ZSTD_compressStream2(packer->context, &out, in, directive);
        if (ZSTD_isError(left))
            return -ENOMEM;
        chunk->size = out.pos;
    }
    return 0;
}

/* Compresses behind the header's place, ending a zstd block every `step` bytes. */
static int compress(struct rt_packer *packer, const struct rt_buffer *payload, int level, size_t step)
{
    rt_buffer_clear(&packer->chunk);
    if (!rt_buffer_reserve(&packer->chunk, RT_HEADER_SIZE))
        return -ENOMEM;
    packer->chunk.size = RT_HEADER_SIZE;
    /* Parameters may be set only between frames, and a failure may have left one open. */
    if (ZSTD_isError(ZSTD_CCtx_reset(packer->context, ZSTD_reset_session_only)) ||
        ZSTD_isError(ZSTD_CCtx_setParameter(packer->context, ZSTD_c_compressionLevel, level)) ||
        ZSTD_isError(ZSTD_CCtx_setPledgedSrcSize(packer->context, payload->size)))
        return -EINVAL;
    int result = 0;
    for (ZSTD_inBuffer in = {payload->bytes, 0, 0}; !result && in.size < payload->size;) {
        in.size = RT_MIN(in.size + step, payload->size);
        result = compress_part(packer, &in, in.size < payload->size ? ZSTD_e_flush : ZSTD_e_end);
    }
    return result;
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
    int result = compress(packer, payload, level, payload->size);
    if (!result && (uint64_t)(packer->chunk.size - RT_HEADER_SIZE) * RT_MAX_EXPANSION < payload->size)
        result = compress(packer, payload, level, SMALL_BLOCK);
    if (result)
        return result;
    uint8_t *bytes = (uint8_t *)packer->chunk.bytes;
    header->payload_size = (uint32_t)payload->size;
    header->packed_size = (uint32_t)(packer->chunk.size - RT_HEADER_SIZE);
    header->packed_checksum = rt_checksum(bytes + RT_HEADER_SIZE, header->packed_size);
    rt_header_encode(header, bytes);
    return 0;
}

void rt_packing_free(struct rt_packing *packing)
{
    rt_packing_finish(packing);
    rt_packer_free(&packing->packer);
    rt_buffer_free(&packing->payload);
}

static void *pack_own_payload(void *context)
{
    struct rt_packing *packing = context;
    packing->result = rt_packer_pack(&packing->packer, &packing->header, &packing->payload, packing->level);
    return NULL;
}

void rt_packing_start(struct rt_packing *packing, const struct rt_header *header, struct rt_buffer *payload,
                      int level, bool may_use_thread)
{
    packing->is_pending = true;
    packing->header = *header;
    packing->level = level;
    if (!may_use_thread || payload->size < WORTH_A_THREAD) {
        packing->result = rt_packer_pack(&packing->packer, &packing->header, payload, level);
        return;
    }
    struct rt_buffer spare = packing->payload;
    packing->payload = *payload;
    *payload = spare;
    packing->has_thread = pthread_create(&packing->thread, NULL, pack_own_payload, packing) == 0;
    if (!packing->has_thread)
        pack_own_payload(packing);
}

int rt_packing_finish(struct rt_packing *packing)
{
    if (packing->has_thread)
        pthread_join(packing->thread, NULL);
    packing->is_pending = packing->has_thread = false;
    return packing->result;
}
