#include "jsonl_line.h"

#include "budget.h"
#include "escape.h"
#include "fail.h"
#include "json_number.h"
#include "output.h"
#include "text.h"

#include <math.h>
#include <string.h>

int rt_line_init(struct rt_line *line, const struct rt_selection *selection, struct rt_error *error)
{
    *line = (struct rt_line){0};
    line->gc = rt_names_add_marker(&line->names, "[gc]", RT_CATEGORY_GC);
    line->gvl_wait = rt_names_add_marker(&line->names, "[gvl wait]", RT_CATEGORY_WAITING);
    line->unknown = rt_names_add_marker(&line->names, "[unknown]", RT_CATEGORY_OTHER);
    line->lost = rt_names_add_marker(&line->names, "[lost]", RT_CATEGORY_OTHER);
    if (line->names.failed)
        return rt_fail_memory(error);
    return rt_resolver_init(&line->resolver, &line->names, &line->stacks, selection, error);
}

void rt_line_free(struct rt_line *line)
{
    rt_resolver_free(&line->resolver);
    rt_stacks_free(&line->stacks);
    rt_names_free(&line->names);
    rt_interner_free(&line->quoted);
    rt_free(line->quoted_ids);
    rt_free(line->path.locations);
    rt_buffer_free(&line->decoded);
    rt_buffer_free(&line->escaped);
}

int rt_line_start_epoch(struct rt_line *line, const struct rt_reader *reader)
{
    rt_resolver_start_epoch(&line->resolver, reader);
    rt_stacks_free(&line->stacks);
    return rt_stacks_init(&line->stacks);
}

uint32_t rt_line_resolve(struct rt_line *line, uint32_t stack)
{
    return stack ? rt_resolver_sampled_stack(&line->resolver, stack)
                 : rt_resolver_push(&line->resolver, 0, line->unknown);
}

static struct rt_buffer *put_key(struct rt_line *line, const char *key)
{
    struct rt_buffer *out = line->out;
    size_t size = strlen(key);
    if (rt_buffer_reserve(out, size + 4)) {
        char *at = out->bytes + out->size;
        *at++ = ',';
        *at++ = '"';
        at = stpcpy(at, key);
        *at++ = '"';
        *at = ':';
        out->size += size + 4;
    }
    return out;
}

static void put_null(struct rt_line *line, const char *key)
{
    rt_buffer_put_string(put_key(line, key), "null");
}

void rt_line_number(struct rt_line *line, const char *key, uint64_t number)
{
    rt_put_number(put_key(line, key), number);
}

void rt_line_number_if(struct rt_line *line, const char *key, bool is_known, int64_t number)
{
    if (is_known)
        rt_put_signed(put_key(line, key), number);
    else
        put_null(line, key);
}

void rt_line_time(struct rt_line *line, const char *key, uint64_t time)
{
    rt_put_signed(put_key(line, key), (int64_t)(time - line->start));
}

void rt_line_flag(struct rt_line *line, const char *key, bool flag)
{
    rt_buffer_put_string(put_key(line, key), flag ? "true" : "false");
}

void rt_line_id(struct rt_line *line, const char *key, bool is_known, uint64_t id)
{
    if (!is_known) {
        put_null(line, key);
        return;
    }
    rt_buffer_put_byte(put_key(line, key), '"');
    rt_put_number(line->out, id);
    rt_buffer_put_byte(line->out, '"');
}

void rt_line_double(struct rt_line *line, const char *key, double value)
{
    if (!isfinite(value)) {
        put_null(line, key);
        return;
    }
    size_t start = put_key(line, key)->size;
    rt_put_double(line->out, value);
    /* Readers infer a column's type from its first values. */
    const char *all = rt_buffer_string(line->out);
    if (!line->out->failed && !strpbrk(all + start, ".e"))
        rt_buffer_put_string(line->out, ".0");
}

void rt_line_word(struct rt_line *line, const char *key, const char *word)
{
    rt_line_text(line, key, rt_text_of(word));
}

static struct rt_text decode(struct rt_line *line, struct rt_text text)
{
    if (!text.encoding)
        return text;
    line->decoded.size = 0;
    rt_text_decode(&line->decoded, text);
    line->names.failed |= line->decoded.failed;
    return (struct rt_text){line->decoded.bytes, line->decoded.size};
}

static void put_text(struct rt_line *line, struct rt_text text)
{
    text = decode(line, text);
    rt_escape_json(line->out, text.bytes, text.size);
}

void rt_line_text(struct rt_line *line, const char *key, struct rt_text text)
{
    if (!text.size) {
        put_null(line, key);
        return;
    }
    put_key(line, key);
    put_text(line, text);
}

void rt_line_name(struct rt_line *line, const char *key, struct rt_text name)
{
    name = decode(line, name);
    line->escaped.size = 0;
    rt_escape_printable(&line->escaped, name.bytes, name.size, NULL);
    line->names.failed |= line->escaped.failed;
    rt_line_text(line, key, (struct rt_text){line->escaped.bytes, line->escaped.size});
}

void rt_line_text_of(struct rt_line *line, const char *key, uint32_t string)
{
    rt_line_text(line, key, rt_reader_string(line->resolver.reader, string));
}

void rt_line_name_of(struct rt_line *line, const char *key, uint32_t string)
{
    rt_line_name(line, key, rt_reader_string(line->resolver.reader, string));
}

void rt_line_meta(struct rt_line *line, const char *key, const struct rt_run *run, enum rt_meta_scope scope)
{
    struct rt_interner seen = {0};
    rt_buffer_put_byte(put_key(line, key), '{');
    for (const struct rt_meta *pair = run->meta; pair && pair < run->meta + run->meta_count; pair++) {
        uint32_t earlier = seen.count;
        if (pair->scope != scope)
            continue;
        /* Of a key that repeats, the first counts, as in rt-analyze info. */
        line->names.failed |= !rt_interner_add(&seen, pair->key.bytes, pair->key.size);
        if (seen.count == earlier)
            continue;
        if (earlier)
            rt_buffer_put_byte(line->out, ',');
        put_text(line, pair->key);
        rt_buffer_put_byte(line->out, ':');
        put_text(line, pair->value);
    }
    rt_buffer_put_byte(line->out, '}');
    rt_interner_free(&seen);
}

static uint32_t quote(struct rt_line *line, uint32_t location)
{
    if (line->names.failed || RT_RESERVE(line->quoted_ids, line->quoted_capacity, (size_t)location + 1))
        return 0;
    if (line->quoted_ids[location])
        return line->quoted_ids[location];
    rt_names_label(&line->names, location, line->resolver.lines, &line->decoded);
    line->escaped.size = 0;
    rt_escape_json(&line->escaped, line->decoded.bytes, line->decoded.size);
    if (line->decoded.failed || line->escaped.failed)
        return 0;
    return line->quoted_ids[location] =
               rt_interner_add(&line->quoted, line->escaped.bytes, line->escaped.size);
}

static void put_label(struct rt_line *line, uint32_t location)
{
    uint32_t id = quote(line, location);
    line->names.failed |= !id;
    if (id) {
        size_t size;
        const char *bytes = rt_interner_get(&line->quoted, id, &size);
        rt_buffer_put(line->out, bytes, size);
    }
}

void rt_line_label(struct rt_line *line, const char *key, uint32_t location)
{
    if (!location) {
        put_null(line, key);
        return;
    }
    put_key(line, key);
    put_label(line, location);
}

void rt_line_stack(struct rt_line *line, const char *key, uint32_t node)
{
    if (rt_stacks_path(&line->stacks, node, &line->path)) {
        line->names.failed = true;
        return;
    }
    rt_buffer_put_byte(put_key(line, key), '[');
    for (size_t level = line->path.depth; level--;) {
        put_label(line, line->path.locations[level]);
        if (level)
            rt_buffer_put_byte(line->out, ',');
    }
    rt_buffer_put_byte(line->out, ']');
}
