#include "gzip.h"

#include "budget.h"

#include <errno.h>

enum {
    BLOCK = 64 * 1024,
    LEVEL = 3,
    GZIP_WINDOW = 16 + MAX_WBITS,
    MEMORY_LEVEL = 8,
};

static void *allocate(void *context, unsigned count, unsigned size)
{
    (void)context;
    return rt_allocate(count, size);
}

static void release(void *context, void *block)
{
    (void)context;
    rt_free(block);
}

z_stream rt_zlib_stream(void)
{
    return (z_stream){.zalloc = allocate, .zfree = release};
}

int rt_gzip_init(struct rt_gzip *gzip, struct rt_output *output)
{
    *gzip = (struct rt_gzip){.output = output, .stream = rt_zlib_stream(), .drain = rt_output_drain};
    int status =
        deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    return status == Z_OK ? 0 : -ENOMEM;
}

static int compress_plain(struct rt_gzip *gzip, int mode)
{
    struct rt_buffer *out = &gzip->output->buffer;
    int result = 0;
    gzip->stream.next_in = (Bytef *)gzip->plain.bytes;
    gzip->stream.avail_in = (uInt)gzip->plain.size;
    do {
        if (gzip->plain.failed || !rt_buffer_reserve(out, BLOCK))
            return -ENOMEM;
        gzip->stream.next_out = (Bytef *)out->bytes + out->size;
        gzip->stream.avail_out = BLOCK;
        deflate(&gzip->stream, mode);
        out->size += BLOCK - gzip->stream.avail_out;
        result = gzip->drain(gzip->output);
    } while (!result && !gzip->stream.avail_out);
    gzip->plain.size = 0;
    return result;
}

int rt_gzip_drain(struct rt_gzip *gzip)
{
    return gzip->plain.size >= BLOCK || gzip->plain.failed ? compress_plain(gzip, Z_NO_FLUSH) : 0;
}

int rt_gzip_finish(struct rt_gzip *gzip)
{
    return compress_plain(gzip, Z_FINISH);
}

void rt_gzip_free(struct rt_gzip *gzip)
{
    deflateEnd(&gzip->stream);
    rt_buffer_free(&gzip->plain);
}
