#include "scanner.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "seeking.h"

#include <inttypes.h>
#include <string.h>

enum {
    READ_SIZE = 256 << 10
};

#define CONVERT_IT "convert it first: rt-convert FILE --to rtf -o FILE.rtf"

/* What people hand to rtrace by mistake. */
static const struct {
    const char *start;
    const char *what;
} lookalikes[] = {
    {"{\\rtf", "a Rich Text document, which only shares the .rtf extension"},
    {"\x1f\x8b", "gzip data; if it is a gzipped capture, gunzip it first\nIf it is a profile, such as "
                 "pprof's, " CONVERT_IT},
    {"\x28\xb5\x2f\xfd", "plain zstd data; if it is a capture that was compressed again, unzstd it first"},
    {"PK\x03\x04", "a zip archive; unzip it first"},
    {"version https://git-lfs", "a Git LFS pointer; fetch the file itself with 'git lfs pull'"},
    {"PERFILE2",
     "a perf.data file; rt-convert reads its text, which you get with: perf script -i FILE > perf.txt"},
    {"\x04\x08{", "a dump of Ruby's Marshal, as stackprof writes; rt-convert reads its JSON, which you get "
                  "with: stackprof --json FILE > profile.json"},
    {"rbspy0", "rbspy's raw data; rt-convert reads what you get with: rbspy report --format speedscope "
               "--input FILE --output profile.json"},
    {"# callgrind format",
     "a callgrind profile, which has no whole stacks; have its profiler write speedscope or folded stacks"},
    {"BZh", "bzip2 data; bunzip2 it first"},
    {"\xfd"
     "7zXZ",
     "xz data; unxz it first"},
    {"\177ELF", "a program"},
    {"<", "HTML or XML, perhaps a flame graph or the error page of a download"},
    {"{", "JSON\nIf it is " RT_IMPORTED_JSON ", " CONVERT_IT},
};

void rt_scanner_free(struct rt_scanner *scanner)
{
    rt_buffer_free(&scanner->window);
}

void rt_scanner_seek(struct rt_scanner *scanner, uint64_t offset)
{
    scanner->window.size = scanner->position = 0;
    scanner->offset = offset;
    scanner->has_sought = true;
    scanner->at_end = false;
    scanner->found_header |= offset != 0;
}

static const uint8_t *here(const struct rt_scanner *scanner)
{
    return (const uint8_t *)scanner->window.bytes + scanner->position;
}

static void advance(struct rt_scanner *scanner, size_t count)
{
    scanner->position += count;
    scanner->offset += count;
}

static ssize_t read_more(const struct rt_scanner *scanner)
{
    char *end = scanner->window.bytes + scanner->window.size;
    uint64_t offset = scanner->offset + scanner->window.size - scanner->position;
    if (scanner->has_sought)
        return rt_read_range(scanner->fd, &offset, UINT64_MAX, end, READ_SIZE);
    return scanner->source ? scanner->source(scanner->context, end, READ_SIZE)
                           : rt_read_some(scanner->fd, end, READ_SIZE);
}

/* Reads until `wanted` bytes lie ahead or the file ends. Returns how many do. */
static size_t fill(struct rt_scanner *scanner, size_t wanted)
{
    struct rt_buffer *window = &scanner->window;
    while (window->size - scanner->position < wanted && !scanner->at_end) {
        if (scanner->position) {
            window->size -= scanner->position;
            memmove(window->bytes, window->bytes + scanner->position, window->size);
            scanner->position = 0;
        }
        ssize_t count = rt_buffer_reserve(window, READ_SIZE) ? read_more(scanner) : -ENOMEM;
        if (count > 0)
            window->size += (size_t)count;
        scanner->at_end = count <= 0;
        scanner->failure = count < 0 ? (int)count : 0;
    }
    return window->size - scanner->position;
}

/* The size of the valid header at this position, or 0. */
static size_t read_header(struct rt_scanner *scanner, struct rt_header *header)
{
    if (fill(scanner, RT_HEADER_PREFIX) < RT_HEADER_PREFIX ||
        !rt_header_starts(here(scanner), RT_HEADER_PREFIX))
        return 0;
    size_t size = rt_header_size(here(scanner));
    return size && fill(scanner, size) >= size && rt_header_decode(here(scanner), size, header) ? size : 0;
}

/* Moves to the next valid header, and says whether there is one. An endless stream of something else must
 * not be read for ever, so the first header has to come within one chunk's length. */
static bool seek_header(struct rt_scanner *scanner)
{
    struct rt_header header;
    while (!read_header(scanner, &header)) {
        size_t ahead = fill(scanner, 1);
        if (!ahead || (!scanner->found_header && scanner->offset > RT_MAX_PAYLOAD + RT_HEADER_SIZE_MAX))
            return false;
        const uint8_t *next = memchr(here(scanner) + 1, RT_HEADER_FIRST_BYTE, ahead - 1);
        advance(scanner, next ? (size_t)(next - here(scanner)) : ahead);
    }
    return true;
}

const char *rt_lookalike(const void *bytes, size_t size)
{
    for (size_t index = 0; index < RT_COUNT(lookalikes); index++) {
        size_t length = strlen(lookalikes[index].start);
        if (size >= length && memcmp(bytes, lookalikes[index].start, length) == 0)
            return lookalikes[index].what;
    }
    return NULL;
}

static int skip_junk(struct rt_scanner *scanner, struct rt_scanned *scanned, struct rt_error *error)
{
    size_t ahead = fill(scanner, RT_HEADER_SIZE);
    bool starts_like_header = rt_header_starts(here(scanner), ahead);
    const char *lookalike = rt_lookalike(here(scanner), ahead);
    bool is_ruby_frame =
        ahead >= 5 && (memcmp(here(scanner), "<main", 5) == 0 || memcmp(here(scanner), "<top ", 5) == 0);
    bool found = seek_header(scanner);
    if (!found && !scanner->found_header && !starts_like_header) {
        /* Folded stacks may begin with <main>. */
        if (lookalike && !is_ruby_frame)
            return rt_fail(error, -EILSEQ, "not an rtrace capture: it is %s", lookalike);
        return rt_fail(error, -EILSEQ,
                       "not an rtrace capture; rt-record makes those\nIf it is " RT_IMPORTED_FORMATS
                       ", " CONVERT_IT);
    }
    scanned->damage = starts_like_header && ahead < RT_HEADER_SIZE ? RT_DAMAGE_CUT : RT_DAMAGE_JUNK;
    /* With no first header in reach, give up on the rest. */
    if (!found) {
        advance(scanner, fill(scanner, 0));
        scanner->at_end = true;
    }
    return 1;
}

static int check_header(const struct rt_header *header, uint64_t offset, struct rt_error *error)
{
    if (header->major > RT_FORMAT_MAJOR)
        return rt_fail(
            error, -ENOTSUP,
            "it has format version %u.%u, which is newer than this rtrace reads (%u.x): upgrade rtrace",
            header->major, header->minor, RT_FORMAT_MAJOR);
    if (header->required)
        return rt_fail(error, -ENOTSUP,
                       "it needs features that this rtrace lacks (0x%" PRIx32
                       ", format version %u.%u): upgrade rtrace",
                       header->required, header->major, header->minor);
    if (header->packed_size > RT_MAX_PAYLOAD || header->payload_size > RT_MAX_PAYLOAD ||
        header->payload_size > (uint64_t)header->packed_size * RT_MAX_EXPANSION ||
        header->last_time > RT_MAX_TIME)
        return rt_fail(error, -E2BIG,
                       "the chunk at byte %" PRIu64
                       " is past the format's limits on size, compression ratio or time",
                       offset);
    return 0;
}

static int read_chunk(struct rt_scanner *scanner, size_t header_size, struct rt_scanned *scanned,
                      struct rt_error *error)
{
    const struct rt_header *header = &scanned->header;
    int result = check_header(header, scanned->offset, error);
    if (result)
        return result;
    scanner->found_header = scanned->has_header = true;
    advance(scanner, header_size);
    bool is_whole = fill(scanner, header->packed_size) >= header->packed_size;
    if (is_whole && rt_checksum(here(scanner), header->packed_size) == header->packed_checksum) {
        scanned->packed = here(scanner);
        advance(scanner, header->packed_size);
        return 1;
    }
    /* The search goes back over these bytes, so headers inside each other's payloads would take quadratic
     * time. */
    scanner->wasted += is_whole ? header->packed_size : 0;
    if (scanner->wasted > 2 * (scanner->offset + RT_MAX_PAYLOAD))
        return rt_fail(error, -E2BIG, "too many damaged chunks overlap, up to byte %" PRIu64,
                       scanner->offset);
    bool has_more = seek_header(scanner);
    scanned->damage = is_whole || has_more ? RT_DAMAGE_CHECKSUM : RT_DAMAGE_CUT;
    return 1;
}

int rt_scanner_next(struct rt_scanner *scanner, struct rt_scanned *scanned, struct rt_error *error)
{
    *scanned = (struct rt_scanned){.offset = scanner->offset};
    size_t header_size = read_header(scanner, &scanned->header);
    int result = header_size        ? read_chunk(scanner, header_size, scanned, error)
                 : fill(scanner, 1) ? skip_junk(scanner, scanned, error)
                                    : 0;
    if (scanner->failure)
        return rt_fail(error, scanner->failure, "can't read it: %s", strerror(-scanner->failure));
    scanned->size = scanner->offset - scanned->offset;
    return result;
}

const uint8_t *rt_scanner_peek(struct rt_scanner *scanner, bool (*suits)(const struct rt_header *),
                               struct rt_header *header)
{
    size_t size = read_header(scanner, header);
    if (!size || !suits(header) || fill(scanner, size + header->packed_size) < size + header->packed_size)
        return NULL;
    return here(scanner) + size;
}
