#include "json.h"

#include "budget.h"
#include "importer.h"
#include "json_memory.h"
#include "scanner.h"
#include "traced.h"

#include <errno.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#define MOST_DEPTH 1000
#define MOST_STEPS 128
#define MOST_FORMATS 16
#define LONGEST_QUOTE 40

/* The routes of all formats, as one tree. Step 0 leads nowhere, and step 1 is the root. */
struct step {
    struct rt_text key;
    uint8_t first_child;
    uint8_t sibling;
    uint8_t importer;
    const struct rt_json_route *route; /* that ends here, or NULL */
};

struct level {
    uint8_t step;
    bool is_array;
};

struct parser {
    struct rt_import *import;
    yajl_handle handle;
    struct rt_json_memory memory;
    struct step steps[MOST_STEPS];
    uint8_t step_count;
    void *states[MOST_FORMATS]; /* by importer */
    const struct rt_importer *proven;

    struct level levels[MOST_DEPTH];
    size_t depth;
    uint8_t keyed_step; /* where the last key leads */
    struct rt_buffer key;
    bool awaits_value;
    bool is_muted;

    struct rt_text piece; /* being parsed */
    size_t counted;       /* the line ends in so much of it are in the import's line */
    size_t silence;       /* bytes since the last token */
};

bool rt_json_recognises(struct rt_text head)
{
    head = rt_text_trim(head);
    struct rt_text rest = head.size ? rt_text_trim(rt_text_after(head, 1)) : head;
    if (rt_text_starts(head, "{"))
        return rt_text_starts(rest, "\"") || rt_text_is(rest, "}");
    return rt_text_starts(head, "[") && (rt_text_starts(rest, "{") || rt_text_is(rest, "]") || !rest.size);
}

static uint8_t find_step(const struct parser *parser, uint8_t parent, struct rt_text key)
{
    uint8_t step = parser->steps[parent].first_child;
    while (step && (parser->steps[step].key.size != key.size ||
                    memcmp(parser->steps[step].key.bytes, key.bytes, key.size) != 0))
        step = parser->steps[step].sibling;
    return step;
}

static int add_route(struct parser *parser, uint8_t importer, const struct rt_json_route *route)
{
    uint8_t step = 1;
    for (struct rt_text path = rt_text_of(route->path), key; rt_text_next_item(&path, '/', &key);) {
        uint8_t child = find_step(parser, step, key);
        if (!child && parser->step_count == MOST_STEPS)
            return -ENOMEM;
        if (!child) {
            child = parser->step_count++;
            parser->steps[child] = (struct step){key, .sibling = parser->steps[step].first_child};
            parser->steps[step].first_child = child;
        }
        step = child;
    }
    parser->steps[step].importer = importer;
    parser->steps[step].route = route;
    return 0;
}

static void count_lines(struct parser *parser, size_t through)
{
    const char *end = parser->piece.bytes + RT_MIN(through, parser->piece.size);
    const char *at = parser->piece.bytes + parser->counted;
    for (; at < end && (at = memchr(at, parser->import->source->line_end, (size_t)(end - at))); at++)
        parser->import->line++;
    parser->counted = RT_MAX(parser->counted, (size_t)(end - parser->piece.bytes));
}

static int deliver(struct parser *parser, uint8_t id, enum rt_json_type type, struct rt_text text)
{
    const struct step *step = &parser->steps[id];
    const struct rt_importer *importer = rt_importers[step->importer];
    size_t consumed = RT_MIN(yajl_get_bytes_consumed(parser->handle), parser->piece.size);
    parser->silence = parser->piece.size - consumed;
    parser->awaits_value = false;
    if (!step->route || (parser->proven && parser->proven != importer))
        return 1;
    if (step->route->is_proof)
        parser->proven = importer;
    count_lines(parser, consumed);
    importer->json->take(parser->import, parser->states[step->importer],
                         &(struct rt_json_value){step->route->id, type, text, step->route->path});
    return !parser->import->failure;
}

static uint8_t next_step(const struct parser *parser)
{
    if (!parser->depth)
        return 1;
    const struct level *level = &parser->levels[parser->depth - 1];
    return level->is_array ? find_step(parser, level->step, (struct rt_text){"*", 1}) : parser->keyed_step;
}

/* In an array, to pass over an item would move the others. */
static int on_null(void *context)
{
    struct parser *parser = context;
    bool is_item = parser->depth && parser->levels[parser->depth - 1].is_array;
    return deliver(parser, is_item ? next_step(parser) : 0, RT_JSON_SCALAR, rt_text_of("null"));
}

static int on_boolean(void *context, int value)
{
    (void)value;
    return on_null(context);
}

static int on_number(void *context, const char *bytes, size_t size)
{
    return deliver(context, next_step(context), RT_JSON_SCALAR, (struct rt_text){bytes, size});
}

static int on_string(void *context, const unsigned char *bytes, size_t size)
{
    return on_number(context, (const char *)bytes, size);
}

static int on_key(void *context, const unsigned char *bytes, size_t size)
{
    struct parser *parser = context;
    if (parser->is_muted)
        return 1;
    uint8_t parent = parser->levels[parser->depth - 1].step;
    parser->awaits_value = true;
    parser->key.size = 0;
    parser->keyed_step = find_step(parser, parent, (struct rt_text){"%", 1});
    if (parser->keyed_step)
        rt_buffer_put(&parser->key, bytes, size);
    else if (size != 1 || *bytes != '*')
        parser->keyed_step = find_step(parser, parent, (struct rt_text){(const char *)bytes, size});
    return !rt_import_check(parser->import, parser->key.failed ? -ENOMEM : 0);
}

static int open_level(struct parser *parser, bool is_array)
{
    if (parser->is_muted)
        return 1;
    if (parser->depth == MOST_DEPTH) {
        count_lines(parser, yajl_get_bytes_consumed(parser->handle));
        return !rt_import_fail(parser->import, "the JSON is nested more than %d deep", MOST_DEPTH);
    }
    uint8_t step = next_step(parser);
    parser->levels[parser->depth++] = (struct level){step, is_array};
    return deliver(parser, step, RT_JSON_OPEN,
                   (struct rt_text){parser->key.size ? parser->key.bytes : "", parser->key.size});
}

static int on_object(void *context)
{
    return open_level(context, false);
}

static int on_array(void *context)
{
    return open_level(context, true);
}

static int on_close(void *context)
{
    struct parser *parser = context;
    return deliver(parser, parser->levels[--parser->depth].step, RT_JSON_CLOSE, rt_text_of(""));
}

/* Makes a parser that stands at the start of the innermost open object or array. */
static void restart(struct parser *parser)
{
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,     NULL,     on_number, on_string,
                                             on_object, on_key,     on_close, on_array, on_close};
    yajl_alloc_funcs functions = rt_json_memory_functions(&parser->memory);
    rt_json_memory_free(&parser->memory);
    parser->handle = yajl_alloc(&callbacks, &functions, parser);
    yajl_config(parser->handle, yajl_dont_validate_strings, 1);
    parser->is_muted = true;
    for (size_t level = 0; level < parser->depth; level++) {
        const char *opening = parser->levels[level].is_array ? "["
                              : level + 1 < parser->depth    ? "{\"\":"
                                                             : "{";
        yajl_parse(parser->handle, (const unsigned char *)opening, strlen(opening));
    }
    parser->is_muted = false;
}

static void explain(struct parser *parser)
{
    unsigned char *message = yajl_get_error(parser->handle, 0, NULL, 0);
    const char *cause = message ? strstr((const char *)message, ": ") : NULL;
    cause = cause ? cause + 2 : "";
    rt_import_fail(parser->import, "this isn't valid JSON: %.*s", (int)strcspn(cause, "\n"), cause);
    yajl_free_error(parser->handle, message);
}

/* Tracers write a comma after every event, even the last, and yajl stops at the bracket that follows. */
static bool follows_last_comma(const struct parser *parser, size_t consumed)
{
    return consumed && consumed <= parser->piece.size && parser->depth && parser->depth < 8 &&
           !parser->awaits_value &&
           parser->piece.bytes[consumed - 1] == (parser->levels[parser->depth - 1].is_array ? ']' : '}');
}

static void parse_piece(struct parser *parser, struct rt_text piece)
{
    parser->silence += piece.size;
    for (bool is_retry = false;; is_retry = true) {
        parser->piece = piece;
        parser->counted = 0;
        yajl_status status = yajl_parse(parser->handle, (const unsigned char *)piece.bytes, piece.size);
        size_t consumed = status == yajl_status_ok ? piece.size : yajl_get_bytes_consumed(parser->handle);
        count_lines(parser, consumed);
        if (status != yajl_status_error)
            break;
        if (!follows_last_comma(parser, consumed) || (is_retry && consumed == 1)) {
            explain(parser);
            break;
        }
        restart(parser);
        piece = rt_text_after(piece, consumed - 1);
    }
    if (parser->silence > RT_LONGEST_TOKEN)
        rt_import_fail(parser->import, "a string is longer than any real profile's");
}

/* yajl goes over an unfinished token again with each piece, so the pieces must grow as that does. */
static int read_piece(struct parser *parser)
{
    struct rt_source *source = parser->import->source;
    size_t wanted = RT_MIN(parser->silence, RT_LONGEST_TOKEN - parser->silence);
    int more;
    source->position = source->text.size;
    do
        more = rt_source_more(source);
    while (more > 0 && rt_source_ahead(source).size <= wanted);
    return more < 0 ? more : rt_source_ahead(source).size > 0;
}

static void parse_source(struct parser *parser)
{
    struct rt_import *import = parser->import;
    if (setjmp(parser->memory.exhausted)) {
        rt_import_check(import, -ENOMEM);
        return;
    }
    restart(parser);
    import->line = 1;
    for (int more = 1; more > 0 && !import->failure;) {
        parse_piece(parser, rt_source_ahead(import->source));
        more = import->failure ? 0 : read_piece(parser);
        rt_import_check(import, more);
    }
    /* The blank with which yajl_complete_parse ends a last token wouldn't end a string. */
    if (!import->failure && !parser->depth)
        parse_piece(parser, rt_text_of("\t"));
    if (!import->failure && !parser->depth && yajl_complete_parse(parser->handle) != yajl_status_ok)
        explain(parser);
}

static void finish(struct parser *parser)
{
    struct rt_import *import = parser->import;
    const struct rt_importer *proven = parser->proven;
    if (parser->depth && !(proven && proven->json->may_be_cut)) {
        rt_import_fail(import, "the file ends in the middle of its JSON, so it was cut short");
        return;
    }
    import->line = 0;
    if (!proven) {
        rt_import_fail(import, "it is JSON, but not " RT_IMPORTED_JSON);
        return;
    }
    import->format = proven->name;
    for (size_t index = 0; rt_importers[index]; index++)
        if (rt_importers[index] == proven)
            proven->json->finish(import, parser->states[index], parser->depth);
}

void rt_json_read(struct rt_import *import)
{
    struct parser parser = {import, .step_count = 2};
    for (uint8_t index = 0; rt_importers[index]; index++) {
        const struct rt_json_format *format = rt_importers[index]->json;
        if (format && !(parser.states[index] = rt_allocate(1, format->state_size)))
            rt_import_check(import, -ENOMEM);
        for (const struct rt_json_route *route = format ? format->routes : NULL; route && route->path;
             route++)
            rt_import_check(import, add_route(&parser, index, route));
    }
    parse_source(&parser);
    if (!import->failure)
        finish(&parser);
    for (size_t index = 0; rt_importers[index]; index++) {
        if (rt_importers[index]->json && parser.states[index])
            rt_importers[index]->json->free(parser.states[index]);
        rt_free(parser.states[index]);
    }
    rt_json_memory_free(&parser.memory);
    rt_buffer_free(&parser.key);
}

static void fail_value(struct rt_import *import, const struct rt_json_value *value, const char *expected)
{
    struct rt_text found = value->type == RT_JSON_SCALAR ? value->text : rt_text_of("{...}");
    rt_import_fail(import, "expected %s at %s, but found '%.*s'", expected, value->path,
                   (int)RT_MIN(found.size, LONGEST_QUOTE), found.bytes);
}

struct rt_decimal rt_json_number(struct rt_import *import, const struct rt_json_value *value)
{
    struct rt_decimal number;
    if (value->type == RT_JSON_SCALAR && rt_decimal_parse(value->text, &number))
        return number;
    fail_value(import, value, "a number");
    return (struct rt_decimal){0};
}

uint64_t rt_json_count(struct rt_import *import, const struct rt_json_value *value, uint64_t most)
{
    uint64_t count = 0;
    if (value->type != RT_JSON_SCALAR || !rt_decimal_count(value->text, most, &count))
        fail_value(import, value, "a whole number, neither negative nor huge,");
    return count;
}

int32_t rt_json_line_number(const struct rt_json_value *value)
{
    uint64_t line = 0;
    rt_decimal_count(value->text, INT32_MAX, &line);
    return (int32_t)line;
}

uint32_t rt_json_string(struct rt_import *import, const struct rt_json_value *value)
{
    return value->type == RT_JSON_SCALAR ? rt_import_string(import, value->text) : 0;
}
