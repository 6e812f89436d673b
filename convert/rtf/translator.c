#include "translator.h"

#include "budget.h"
#include "events.h"
#include "names.h"
#include "public_paths.h"

#include <inttypes.h>

void rt_translator_free(struct rt_translator *translator)
{
    rt_free(translator->methods.ids);
    rt_splice_free(&translator->splice);
    rt_free(translator->stacks.ids);
    rt_free(translator->pending);
    rt_buffer_free(&translator->name);
    for (size_t topic = 0; topic < RT_TOPIC_COUNT; topic++) {
        rt_free(translator->strings[topic].ids);
        rt_interner_free(&translator->secrets[topic]);
        rt_buffer_free(&translator->neutral[topic]);
    }
}

static void clear_table(struct rt_id_table *table)
{
    if (table->used)
        memset(table->ids, 0, table->used * sizeof *table->ids);
    table->used = 0;
}

void rt_translator_forget(struct rt_translator *translator)
{
    clear_table(&translator->methods);
    rt_splice_forget(&translator->splice);
    clear_table(&translator->stacks);
    for (size_t topic = 0; topic < RT_TOPIC_COUNT; topic++)
        clear_table(&translator->strings[topic]);
}

static uint32_t look_up(const struct rt_id_table *table, uint32_t id)
{
    return id < table->used ? table->ids[id] : 0;
}

static uint32_t enter(struct rt_translator *translator, struct rt_id_table *table, uint32_t id,
                      uint32_t value)
{
    if (RT_RESERVE(table->ids, table->capacity, (size_t)id + 1)) {
        translator->failed = true;
        return value;
    }
    table->used = RT_MAX(table->used, (size_t)id + 1);
    return table->ids[id] = value;
}

/* A number rather than a hash, which would let anyone test a guess. */
static struct rt_text stand_in(struct rt_translator *translator, enum rt_topic topic, struct rt_text text)
{
    if (!rt_topic_types[topic].neutral)
        return rt_text_of(RT_REDACTED);
    struct rt_buffer *out = &translator->neutral[topic];
    uint32_t number = rt_interner_add(&translator->secrets[topic], text.bytes, text.size);
    rt_buffer_clear(out);
    rt_buffer_printf(out, "%s-%" PRIu32, rt_topic_types[topic].neutral, number);
    translator->failed |= !number || out->failed;
    return rt_text_of(rt_buffer_string(out));
}

struct rt_text rt_translate_text(struct rt_translator *translator, enum rt_topic topic, struct rt_text text)
{
    /* A name that is neutral already gets a new number, or two might end up with the same. */
    if (!translator->redacts || (rt_text_is_public(topic, text) && !rt_text_is_neutral(topic, text)))
        return text;
    return stand_in(translator, topic, text);
}

/* Built field by field, so that a field which is added later is left out until it is named here. */
static struct rt_method redact_method(struct rt_translator *translator, const struct rt_method *method)
{
    struct rt_method allowed = {.line = method->line, .kind = method->kind, .offset = method->offset};
    struct rt_text directory;
    allowed.module = rt_module_split(method->module, &directory);
    if (rt_text_is_build_id(method->build_id))
        allowed.build_id = (struct rt_text){method->build_id.bytes, method->build_id.size};
    if (rt_method_lacks_source(method))
        allowed.file = allowed.module;
    else if (!rt_source_split(method, &directory, &allowed.file))
        allowed.file = stand_in(translator, RT_TOPIC_FILE, method->file);
    struct rt_buffer *name = &translator->name;
    rt_buffer_clear(name);
    rt_put_name_without(name, method->name, directory);
    translator->failed |= name->failed;
    allowed.name =
        rt_translate_text(translator, RT_TOPIC_CODE,
                          (struct rt_text){rt_buffer_string(name), name->size, method->name.encoding});
    return allowed;
}

uint32_t rt_translate_method(struct rt_translator *translator, uint32_t id)
{
    uint32_t known = look_up(&translator->methods, id);
    if (known)
        return known;
    struct rt_method method = rt_reader_method(translator->reader, id);
    if (translator->redacts)
        method = redact_method(translator, &method);
    uint32_t written = rt_writer_method(translator->writer, &method);
    translator->failed |= rt_splice_learn(&translator->splice, id, written) != 0;
    return enter(translator, &translator->methods, id, written);
}

static uint32_t translate_stack(struct rt_translator *translator, uint32_t id)
{
    size_t count = 0;
    for (; id && !look_up(&translator->stacks, id); id = rt_reader_stack(translator->reader, id).parent) {
        if (RT_RESERVE(translator->pending, translator->pending_capacity, count + 1)) {
            translator->failed = true;
            return 0;
        }
        translator->pending[count++] = id;
    }
    uint32_t stack = look_up(&translator->stacks, id);
    while (count) {
        id = translator->pending[--count];
        struct rt_frame frame =
            rt_reader_frame(translator->reader, rt_reader_stack(translator->reader, id).frame);
        uint32_t written =
            rt_writer_frame(translator->writer, rt_translate_method(translator, frame.method), frame.line);
        stack =
            enter(translator, &translator->stacks, id, rt_writer_stack(translator->writer, stack, written));
    }
    return stack;
}

static uint32_t translate_string(struct rt_translator *translator, enum rt_topic topic, uint32_t id)
{
    uint32_t known = look_up(&translator->strings[topic], id);
    if (known || !id)
        return known;
    struct rt_text text = rt_translate_text(translator, topic, rt_reader_string(translator->reader, id));
    return enter(translator, &translator->strings[topic], id, rt_writer_string(translator->writer, text));
}

void rt_translate_event(struct rt_translator *translator, struct rt_event *event)
{
    if (event->kind == RT_EVENT_CALL) {
        event->call.method = rt_translate_method(translator, event->call.method);
        return;
    }
    for (const struct rt_field *field = rt_kinds[event->kind].fields; field->type; field++) {
        uint32_t id = (uint32_t)rt_field_get(event, *field);
        if (field->type == RT_FIELD_STACK)
            rt_field_set(event, *field, translate_stack(translator, id));
        else if (field->type == RT_FIELD_STRING)
            rt_field_set(event, *field,
                         translate_string(translator, rt_topic_of_field(event->kind, field->offset), id));
    }
}
