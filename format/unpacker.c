#include "unpacker.h"

#include <errno.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

/* Bytes of payload. */
enum {
    WORTH_A_THREAD = 128 << 10,
    MOST_AHEAD = 4 << 20,
};

void rt_unpacker_free(struct rt_unpacker *unpacker)
{
    ZSTD_freeDCtx(unpacker->context);
    rt_buffer_free(&unpacker->payload);
}

int rt_unpacker_unpack(struct rt_unpacker *unpacker, const struct rt_header *header, const uint8_t *packed)
{
    if (!unpacker->context)
        unpacker->context = ZSTD_createDCtx();

    /* libzstd would also take several frames, or hand one of its obsolete formats to a less tested decoder.
     */
    if (header->packed_size < 4 || memcmp(packed, "\x28\xb5\x2f\xfd", 4) != 0 ||
        ZSTD_findFrameCompressedSize(packed, header->packed_size) != header->packed_size)
        return -EBADMSG;

    struct rt_buffer *payload = &unpacker->payload;
    rt_buffer_clear(payload);
    if (!unpacker->context || !rt_buffer_reserve(payload, header->payload_size))
        return -ENOMEM;
    size_t size = ZSTD_decompressDCtx(unpacker->context, payload->bytes, header->payload_size, packed,
                                      header->packed_size);
    if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation)
        return -ENOMEM;
    return size && size == header->payload_size ? 0 : -EBADMSG;
}

void rt_unpacking_free(struct rt_unpacking *unpacking)
{
    rt_unpacking_finish(unpacking);
    rt_unpacker_free(&unpacking->unpacker);
}

bool rt_unpacking_suits(const struct rt_header *header)
{
    return header->payload_size >= WORTH_A_THREAD && header->payload_size <= MOST_AHEAD &&
           header->packed_size <= MOST_AHEAD;
}

static void *unpack_ahead(void *context)
{
    struct rt_unpacking *unpacking = context;
    unpacking->result = rt_unpacker_unpack(&unpacking->unpacker, &unpacking->header, unpacking->packed);
    return NULL;
}

void rt_unpacking_start(struct rt_unpacking *unpacking, const struct rt_header *header, const uint8_t *packed)
{
    unpacking->header = *header;
    unpacking->packed = packed;
    unpacking->has_thread = pthread_create(&unpacking->thread, NULL, unpack_ahead, unpacking) == 0;
}

bool rt_unpacking_finish(struct rt_unpacking *unpacking)
{
    if (!unpacking->has_thread)
        return false;
    pthread_join(unpacking->thread, NULL);
    unpacking->has_thread = false;
    return !unpacking->result;
}
