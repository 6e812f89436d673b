#include "source.h"

#include "budget.h"
#include "fail.h"
#include "gzip.h"
#include "io.h"

#include <inttypes.h>
#include <string.h>

/* Small enough to leave the tables of names in the processor's cache. */
#define READ_SIZE (64 << 10)
#define HEAD_SIZE (64 << 10)
/* Profiles shrink up to a hundredfold, and bombs a thousandfold. Each stretch is judged alone, since an
 * average over the file would take long to notice a bomb that is just past the limit. */
#define MOST_EXPANSION 400
#define STRETCH (UINT64_C(8) << 20)
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static int read_file(struct rt_source *source, struct rt_buffer *out)
{
    if (!rt_buffer_reserve(out, READ_SIZE))
        return -ENOMEM;
    ssize_t count = rt_read_some(source->fd, out->bytes + out->size, READ_SIZE);
    if (count < 0)
        return rt_fail(source->error, (int)count, "can't read it: %s", strerror((int)-count));
    out->size += (size_t)count;
    source->bytes_read += (uint64_t)count;
    source->progress(source->bytes_read, source->context);
    return count > 0;
}

static int refill_zipped(struct rt_source *source)
{
    source->zipped.size = 0;
    int result = read_file(source, &source->zipped);
    source->stream.next_in = (Bytef *)source->zipped.bytes;
    source->stream.avail_in = (uInt)source->zipped.size;
    return result;
}

static int unzip(struct rt_source *source, struct rt_buffer *out)
{
    z_stream *stream = &source->stream;
    if (!rt_buffer_reserve(out, READ_SIZE))
        return -ENOMEM;
    stream->next_out = (Bytef *)out->bytes + out->size;
    stream->avail_out = READ_SIZE;
    while (stream->avail_out == READ_SIZE) {
        int has_input = stream->avail_in ? 1 : refill_zipped(source);
        if (has_input < 0 || (!has_input && !source->is_in_member))
            return has_input;
        /* tar and dd pad a file with zeros. */
        for (; !source->is_in_member && stream->avail_in && !*stream->next_in; stream->avail_in--)
            stream->next_in++;
        if (has_input && !stream->avail_in)
            continue;
        int status = inflate(stream, Z_NO_FLUSH);
        source->is_in_member = status != Z_STREAM_END;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status == Z_MEM_ERROR)
            return -ENOMEM;
        else if (status != Z_OK)
            return rt_fail(source->error, -EILSEQ, "its gzip data is %s; copy or download it again",
                           has_input ? "damaged" : "cut short");
    }
    out->size += READ_SIZE - stream->avail_out;
    source->bytes_unzipped += READ_SIZE - stream->avail_out;
    if (source->bytes_unzipped < STRETCH)
        return 1;
    uint64_t taken = source->bytes_read - stream->avail_in;
    if (source->bytes_unzipped > MOST_EXPANSION * (taken - source->stretch_start))
        return rt_fail(source->error, -E2BIG,
                       "it unzips to over %d times its size; if you trust it, gunzip it first",
                       MOST_EXPANSION);
    source->stretch_start = taken;
    source->bytes_unzipped = 0;
    return 1;
}

static int read_bytes(struct rt_source *source, struct rt_buffer *out)
{
    return source->is_zipped ? unzip(source, out) : read_file(source, out);
}

/* Half a character stays in `wide`. */
static int decode(struct rt_source *source)
{
    struct rt_buffer *text = &source->text;
    char *in = source->wide.bytes;
    size_t room = 2 * source->wide.size;
    if (!rt_buffer_reserve(text, room))
        return -ENOMEM;
    char *out = text->bytes + text->size;
    bool is_invalid =
        iconv(source->decoder, &in, &source->wide.size, &out, &room) == (size_t)-1 && errno != EINVAL;
    text->size = (size_t)(out - text->bytes);
    memmove(source->wide.bytes, in, source->wide.size);
    return is_invalid ? rt_fail(source->error, -EILSEQ,
                                "it begins as UTF-16, but doesn't go on so; save it as UTF-8")
                      : 1;
}

static int terminate(struct rt_source *source, int result)
{
    rt_buffer_string(&source->text);
    return source->text.failed ? -ENOMEM : result;
}

int rt_source_more(struct rt_source *source)
{
    struct rt_buffer *text = &source->text;
    if (source->position) {
        text->size -= source->position;
        memmove(text->bytes, text->bytes + source->position, text->size);
        source->position = 0;
    }
    int result = read_bytes(source, source->is_wide ? &source->wide : text);
    if (result > 0 && source->is_wide)
        result = decode(source);
    else if (!result && source->wide.size)
        result = rt_fail(source->error, -EILSEQ, "it is cut short, in the middle of a UTF-16 character");
    return terminate(source, result);
}

static int read_head(struct rt_source *source)
{
    int result = 1;
    while (result > 0 && source->text.size < HEAD_SIZE)
        result = rt_source_more(source);
    return RT_MIN(result, 0);
}

static int start_unzipping(struct rt_source *source)
{
    source->zipped = source->text;
    source->text = (struct rt_buffer){0};
    source->stream = rt_zlib_stream();
    source->stream.next_in = (Bytef *)source->zipped.bytes;
    source->stream.avail_in = (uInt)source->zipped.size;
    source->is_zipped = inflateInit2(&source->stream, 16 + MAX_WBITS) == Z_OK;
    return source->is_zipped ? read_head(source) : -ENOMEM;
}

/* Without a byte order mark, every other byte of ASCII is zero. */
static const char *wide_encoding(struct rt_text head)
{
    if (rt_text_starts(head, "\xFF\xFE"))
        return head.size >= 4 && !head.bytes[2] && !head.bytes[3] ? "UTF-32LE" : "UTF-16LE";
    if (rt_text_starts(head, "\xFE\xFF"))
        return "UTF-16BE";
    unsigned zeros = 0;
    for (size_t index = 0; index < RT_MIN(head.size, 8); index++)
        zeros |= (unsigned)!head.bytes[index] << index;
    return zeros == 0xAA ? "UTF-16LE" : zeros == 0x55 ? "UTF-16BE" : NULL;
}

static int start_decoding(struct rt_source *source, const char *encoding)
{
    source->decoder = iconv_open("UTF-8", encoding);
    source->is_wide = (intptr_t)source->decoder != -1;
    if (!source->is_wide && errno == ENOMEM)
        return -ENOMEM;
    if (!source->is_wide)
        return rt_fail(source->error, -EILSEQ, "this system can't read %s; save it as UTF-8", encoding);
    source->wide = source->text;
    source->text = (struct rt_buffer){0};
    int result = terminate(source, decode(source));
    return RT_MIN(result, 0);
}

static char choose_line_end(struct rt_text text)
{
    return !memchr(text.bytes, '\n', text.size) && memchr(text.bytes, '\r', text.size) ? '\r' : '\n';
}

int rt_source_open(struct rt_source *source)
{
    int result = read_head(source);
    if (!result && rt_text_starts(rt_source_ahead(source), "\x1F\x8B"))
        result = start_unzipping(source);
    const char *encoding = result ? NULL : wide_encoding(rt_source_ahead(source));
    if (encoding)
        result = start_decoding(source, encoding);
    if (result)
        return result;
    if (rt_text_starts(rt_source_ahead(source), BYTE_ORDER_MARK))
        source->position += strlen(BYTE_ORDER_MARK);
    source->line_end = choose_line_end(rt_source_ahead(source));
    return 0;
}

void rt_source_close(struct rt_source *source)
{
    if (source->is_zipped)
        inflateEnd(&source->stream);
    if (source->is_wide)
        iconv_close(source->decoder);
    rt_buffer_free(&source->text);
    rt_buffer_free(&source->zipped);
    rt_buffer_free(&source->wide);
}

/* Files that were joined have a byte order mark each. */
static struct rt_text tidy_line(struct rt_text line)
{
    while (line.size && rt_is_blank(line.bytes[line.size - 1]))
        line.size--;
    return rt_text_starts(line, BYTE_ORDER_MARK) ? rt_text_after(line, strlen(BYTE_ORDER_MARK)) : line;
}

int rt_source_line(struct rt_source *source, struct rt_text *line)
{
    struct rt_text ahead = rt_source_ahead(source);
    const char *end = memchr(ahead.bytes, source->line_end, ahead.size);
    for (int result = 1; !end && result;) {
        size_t searched = ahead.size;
        if (searched > RT_LONGEST_TOKEN)
            return rt_fail(source->error, -E2BIG, "line %" PRIu64 " is longer than any real profile's",
                           source->line + 1);
        if ((result = rt_source_more(source)) < 0)
            return result;
        ahead = rt_source_ahead(source);
        end = memchr(ahead.bytes + searched, source->line_end, ahead.size - searched);
    }
    if (!ahead.size)
        return 0;
    size_t size = end ? (size_t)(end - ahead.bytes) : ahead.size;
    *line = tidy_line((struct rt_text){ahead.bytes, size});
    source->position += size + (end != NULL);
    source->line_is_open = !end;
    source->line++;
    return 1;
}

bool rt_text_next_line(struct rt_text *text, struct rt_text *line)
{
    size_t size = 0;
    while (size < text->size && text->bytes[size] != '\n' && text->bytes[size] != '\r')
        size++;
    bool has_line = text->size;
    *line = tidy_line((struct rt_text){text->bytes, size});
    *text = rt_text_after(*text, size + (size < text->size));
    return has_line;
}

struct rt_text rt_text_trim(struct rt_text text)
{
    while (text.size && rt_is_blank(text.bytes[0]))
        text = rt_text_after(text, 1);
    while (text.size && rt_is_blank(text.bytes[text.size - 1]))
        text.size--;
    return text;
}

bool rt_text_starts(struct rt_text text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.bytes, start, strlen(start)) == 0;
}

bool rt_text_ends(struct rt_text text, const char *end)
{
    return text.size >= strlen(end) && rt_text_starts(rt_text_after(text, text.size - strlen(end)), end);
}

bool rt_text_holds(struct rt_text text, const char *part)
{
    for (; text.size; text = rt_text_after(text, 1))
        if (text.bytes[0] == part[0] && rt_text_starts(text, part))
            return true;
    return false;
}

bool rt_text_is_binary(struct rt_text text)
{
    for (size_t index = 0; index < text.size; index++)
        if ((uint8_t)text.bytes[index] < '\b')
            return true;
    return false;
}
