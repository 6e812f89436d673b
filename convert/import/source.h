/* The bytes of a file to import, front to back: unzipped, and in UTF-8 if they were UTF-16. A pipe will do.
 * Functions return a negative errno, and explain it in `error`. */
#ifndef RT_SOURCE_H
#define RT_SOURCE_H

#include "buffer.h"

#include <iconv.h>
#include <rtrace/capture.h>
#include <rtrace/error.h>
#include <zlib.h>

/* The longest line, or string of JSON. */
#define RT_LONGEST_TOKEN (64 << 20)

/* Zeroed but for the first four is ready to be opened. */
struct rt_source {
    int fd;
    struct rt_error *error;
    void (*progress)(uint64_t bytes, void *context); /* told how much of the file was read */
    void *context;

    struct rt_buffer text; /* what lies ahead begins at `position`, and has a NUL after it */
    size_t position;
    uint64_t line;     /* the number of the last that was given */
    bool line_is_open; /* it had no line end, so it may have been cut */
    char line_end;

    uint64_t bytes_read;
    uint64_t stretch_start;  /* in the file */
    uint64_t bytes_unzipped; /* since then */
    bool is_zipped;
    bool is_in_member; /* of gzip, which may have several */
    struct rt_buffer zipped;
    z_stream stream;
    bool is_wide;
    iconv_t decoder;
    struct rt_buffer wide;
};

/* Reads enough to recognise the file by. Close the source even if this fails. */
int rt_source_open(struct rt_source *source);
void rt_source_close(struct rt_source *source);

static inline struct rt_text rt_source_ahead(const struct rt_source *source)
{
    return (struct rt_text){source->text.bytes + source->position, source->text.size - source->position};
}

/* Adds to what lies ahead, which may move. Returns 1, or 0 at the end. */
int rt_source_more(struct rt_source *source);
/* Gives the next line, without its end or the blanks before that. Returns 1, or 0 at the end. */
int rt_source_line(struct rt_source *source, struct rt_text *line);

/* Takes the next line off some text, in the same form. False if none is left. */
bool rt_text_next_line(struct rt_text *text, struct rt_text *line);
struct rt_text rt_text_trim(struct rt_text text);
bool rt_text_starts(struct rt_text text, const char *start);
bool rt_text_ends(struct rt_text text, const char *end);
bool rt_text_holds(struct rt_text text, const char *part);
/* Whether it has control characters that no text file has. */
bool rt_text_is_binary(struct rt_text text);

static inline bool rt_is_blank(char letter)
{
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

static inline struct rt_text rt_text_after(struct rt_text text, size_t size)
{
    return (struct rt_text){text.bytes + size, text.size - size};
}

#endif
