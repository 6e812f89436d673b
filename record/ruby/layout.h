/* Where one build of Ruby keeps things. The numbers are never typed: rt-layout reads them from debug
 * information into the tables under layouts/, which are built into the recorder. */
#ifndef RT_RUBY_LAYOUT_H
#define RT_RUBY_LAYOUT_H

#include "buffer.h"
#include "ruby/layout_fields.h"

#include <rtrace/error.h>

#define RT_ABSENT UINT32_MAX

struct rt_layout {
    char version[16]; /* of the Ruby that it was read from, if known */
#define RT_LAYOUT_MEMBER(name, what, need, sources) uint32_t name;
    RT_LAYOUT_FIELDS(RT_LAYOUT_MEMBER)
#undef RT_LAYOUT_MEMBER
};

enum rt_layout_measure {
    RT_LAYOUT_OFFSET, /* in bytes */
    RT_LAYOUT_BIT,    /* the offset of a bit field, in bits */
    RT_LAYOUT_SIZE,
    RT_LAYOUT_CONSTANT,
};

struct rt_layout_field {
    const char *name;
    enum rt_layout_measure measure;
    bool is_required;
    const char *sources;
    size_t offset; /* in struct rt_layout */
};

extern const struct rt_layout_field rt_layout_fields[];
extern const size_t rt_layout_field_count;

static inline bool rt_has(uint32_t field)
{
    return field != RT_ABSENT;
}

void rt_layout_clear(struct rt_layout *layout);
uint32_t *rt_layout_value(struct rt_layout *layout, const struct rt_layout_field *field);
/* Checks that nothing required is missing and nothing is absurd. Says nothing about any process. */
int rt_layout_check(const struct rt_layout *layout, struct rt_error *error);

/* The text form: a name and a number on each line. */
int rt_layout_load(const char *path, struct rt_layout *layout, struct rt_error *error);
void rt_layout_print(const struct rt_layout *layout, struct rt_buffer *out);

/* The built-in tables for a version's series, such as 3.1, the likeliest first. Returns how many. */
size_t rt_layout_built_in(const char *version, struct rt_layout *layouts, size_t most);
/* Appends the series that have a table: "3.1, 3.2". */
void rt_layout_list_series(struct rt_buffer *out);
/* Does now what the first rt_layout_built_in would have to. */
void rt_layout_prepare(void);

#endif
