#include "inventory.h"

#include "budget.h"
#include "decoder.h"
#include "names.h"
#include "public_paths.h"
#include "seeking.h"
#include "synopsis.h"
#include "text.h"
#include "traced.h"

#include <errno.h>
#include <string.h>

void rt_inventory_forget_epoch(struct rt_inventory *inventory)
{
    rt_interner_free(&inventory->strings);
    rt_free(inventory->topics);
    rt_free(inventory->is_claimed);
    inventory->strings = (struct rt_interner){0};
    inventory->topics = NULL;
    inventory->is_claimed = NULL;
    inventory->topic_capacity = inventory->claimed_capacity = 0;
    inventory->string_count = inventory->method_count = 0;
    inventory->is_synopsis_due = false;
}

void rt_inventory_free(struct rt_inventory *inventory)
{
    rt_inventory_forget_epoch(inventory);
    for (size_t topic = 0; topic < RT_TOPIC_COUNT; topic++)
        rt_interner_free(&inventory->found[topic]);
    rt_interner_free(&inventory->modules);
    rt_buffer_free(&inventory->scratch);
    rt_buffer_free(&inventory->decoded);
}

static void add(struct rt_inventory *inventory, enum rt_topic topic, struct rt_text text)
{
    struct rt_buffer *decoded = &inventory->decoded;
    rt_buffer_clear(decoded);
    rt_text_decode(decoded, text);
    inventory->failed |= decoded->failed ||
                         !rt_interner_add(&inventory->found[topic], rt_buffer_string(decoded), decoded->size);
}

/* Notes that the text's place in the capture is known. */
static void claim(struct rt_inventory *inventory, struct rt_text text)
{
    if (!inventory->is_claimed)
        return;
    uint32_t id = rt_interner_find(&inventory->strings, text.bytes, text.size);
    if (id)
        inventory->is_claimed[id] = true;
    id = text.encoding ? rt_interner_find(&inventory->strings, text.encoding, strlen(text.encoding)) : 0;
    if (id && rt_text_is_public(RT_TOPIC_REASON, rt_text_of(text.encoding)))
        inventory->is_claimed[id] = true;
}

static bool is_by_converter(struct rt_text notice)
{
    notice.size = RT_MIN(notice.size, strlen(RT_CONVERTER_NOTICE));
    return rt_text_is(notice, RT_CONVERTER_NOTICE);
}

static void examine(struct rt_inventory *inventory, enum rt_topic topic, struct rt_text text)
{
    claim(inventory, text);
    /* The redaction's own notices are only figures, and every report shows them. */
    if (!rt_text_is_public(topic, text) &&
        !(topic == RT_TOPIC_NOTICE && inventory->is_redacted && is_by_converter(text)))
        add(inventory, topic, text);
}

static void examine_module(struct rt_inventory *inventory, const struct rt_method *method)
{
    struct rt_text directory;
    struct rt_buffer *entry = &inventory->scratch;
    rt_module_split(method->module, &directory);
    if (directory.size)
        add(inventory, RT_TOPIC_DIRECTORY, directory);
    claim(inventory, method->module);
    rt_buffer_clear(entry);
    if (rt_text_is_build_id(method->build_id)) {
        claim(inventory, method->build_id);
        rt_buffer_put(entry, method->build_id.bytes, method->build_id.size);
    }
    rt_buffer_put_byte(entry, 0);
    rt_text_decode(entry, method->module);
    inventory->failed |= entry->failed || !rt_interner_add(&inventory->modules, entry->bytes, entry->size);
}

static void examine_method(struct rt_inventory *inventory, const struct rt_method *method)
{
    struct rt_text directory;
    struct rt_text rest;
    examine(inventory, RT_TOPIC_CODE, method->name);
    if (method->module.size)
        examine_module(inventory, method);
    if (rt_method_lacks_source(method))
        return;
    if (!rt_source_split(method, &directory, &rest))
        examine(inventory, RT_TOPIC_FILE, method->file);
    else if (directory.size)
        add(inventory, RT_TOPIC_DIRECTORY, directory);
    claim(inventory, method->file);
}

static void examine_tables(struct rt_inventory *inventory, const struct rt_reader *reader)
{
    while (!inventory->failed && inventory->string_count < rt_reader_string_count(reader)) {
        struct rt_text text = rt_reader_string(reader, ++inventory->string_count);
        inventory->failed =
            RT_RESERVE(inventory->is_claimed, inventory->claimed_capacity,
                       (size_t)inventory->strings.count + 2) ||
            RT_RESERVE(inventory->topics, inventory->topic_capacity, (size_t)inventory->string_count + 1) ||
            !rt_interner_add(&inventory->strings, text.bytes, text.size);
    }
    while (!inventory->failed && inventory->method_count < rt_reader_method_count(reader)) {
        struct rt_method method = rt_reader_method(reader, ++inventory->method_count);
        examine_method(inventory, &method);
    }
}

static void examine_pair(struct rt_inventory *inventory, const struct rt_meta *pair)
{
    struct rt_buffer *scratch = &inventory->scratch;
    claim(inventory, pair->key);
    claim(inventory, pair->value);
    rt_buffer_clear(scratch);
    enum rt_topic topic = rt_put_public_meta(scratch, pair);
    bool needs_key = topic == RT_TOPIC_METADATA || topic == RT_TOPIC_SYSTEM;
    if (rt_text_is(pair->value, rt_buffer_string(scratch)) && (scratch->size || !needs_key))
        return;
    rt_buffer_clear(scratch);
    if (needs_key) {
        rt_text_decode(scratch, pair->key);
        rt_buffer_put_byte(scratch, '=');
    }
    rt_text_decode(scratch, pair->value);
    inventory->failed |= scratch->failed;
    add(inventory, topic, (struct rt_text){rt_buffer_string(scratch), scratch->size});
}

static void examine_fields(struct rt_inventory *inventory, const struct rt_reader *reader,
                           const struct rt_event *event)
{
    struct rt_string_field fields[RT_MAX_FIELDS];
    size_t count = rt_event_strings(event, fields);
    for (const struct rt_string_field *field = fields; field < fields + count; field++) {
        enum rt_topic topic = rt_topic_of_field(event->kind, field->offset);
        if (!field->id || inventory->topics[field->id] >> topic & 1)
            continue;
        inventory->topics[field->id] |= 1U << topic;
        examine(inventory, topic, rt_reader_string(reader, field->id));
    }
}

static bool is_harmless(struct rt_text text)
{
    for (enum rt_topic topic = 0; topic < RT_TOPIC_COUNT; topic++)
        if (rt_text_is_neutral(topic, text))
            return true;
    return rt_text_is(text, "[lost]") || rt_text_is_public(RT_TOPIC_THREAD, text);
}

/* A string that nothing refers to is still in the file: a name that was replaced at once, or the text of an
 * event that this version doesn't know. */
int rt_inventory_end_epoch(struct rt_inventory *inventory)
{
    for (uint32_t id = 1; !inventory->failed && id <= inventory->strings.count; id++) {
        struct rt_text text = {0};
        text.bytes = rt_interner_get(&inventory->strings, id, &text.size);
        if (!inventory->is_claimed[id] && !is_harmless(text))
            add(inventory, RT_TOPIC_OTHER, text);
    }
    rt_inventory_forget_epoch(inventory);
    return inventory->failed ? -ENOMEM : 0;
}

int rt_inventory_note(struct rt_inventory *inventory, const struct rt_reader *reader,
                      const struct rt_event *event)
{
    if (event->kind == RT_EVENT_CHUNK) {
        if (event->chunk->starts_epoch || event->chunk->starts_run)
            rt_inventory_end_epoch(inventory);
        inventory->is_synopsis_due = true;
        examine_tables(inventory, reader);
        return inventory->failed ? -ENOMEM : 0;
    }
    if (event->kind == RT_EVENT_DAMAGE)
        return 0;
    examine_tables(inventory, reader);
    if (inventory->failed)
        return -ENOMEM;
    if (event->kind == RT_EVENT_RUN) {
        inventory->is_redacted = rt_run_edits(event->run) & RT_EDIT_REDACTED;
        for (size_t index = 0; index < event->run->meta_count; index++)
            examine_pair(inventory, &event->run->meta[index]);
    } else if (event->kind == RT_EVENT_PROCESS) {
        examine(inventory, RT_TOPIC_COMMAND, event->process->command);
        examine(inventory, RT_TOPIC_VERSION, event->process->runtime);
        examine(inventory, RT_TOPIC_VERSION, event->process->jit);
    } else if (event->kind == RT_EVENT_THREAD) {
        examine(inventory, RT_TOPIC_THREAD, event->thread_info->name);
    } else {
        examine_fields(inventory, reader, event);
    }
    return inventory->failed ? -ENOMEM : 0;
}

static int visit_synopsis(void *context, const struct rt_reader *tables, const struct rt_event *event)
{
    struct rt_inventory *inventory = context;
    if (event)
        return rt_inventory_note(inventory, tables, event);
    examine_tables(inventory, tables);
    return inventory->failed ? -ENOMEM : 0;
}

int rt_inventory_note_synopsis(struct rt_inventory *inventory, struct rt_reader *reader)
{
    if (!inventory->is_synopsis_due || !(rt_reader_decoder(reader)->header.flags & RT_CHUNK_HAS_SYNOPSIS))
        return 0;
    int result = rt_inventory_end_epoch(inventory);
    result = result ? result : rt_synopsis_show_text(reader, visit_synopsis, inventory);
    return result ? result : rt_inventory_end_epoch(inventory);
}

static bool is_under_a_topic(const struct rt_inventory *inventory, const char *bytes, size_t size)
{
    for (size_t topic = 0; topic < RT_TOPIC_COUNT; topic++)
        if (topic != RT_TOPIC_OTHER && rt_interner_find(&inventory->found[topic], bytes, size))
            return true;
    return false;
}

/* What one epoch leaves unused, such as the old name of a thread, another may have used. */
int rt_inventory_finish(struct rt_inventory *inventory)
{
    int result = rt_inventory_end_epoch(inventory);
    struct rt_interner unused = inventory->found[RT_TOPIC_OTHER];
    inventory->found[RT_TOPIC_OTHER] = (struct rt_interner){0};
    for (uint32_t id = 1; !result && id <= unused.count; id++) {
        size_t size;
        const char *bytes = rt_interner_get(&unused, id, &size);
        if (!is_under_a_topic(inventory, bytes, size) &&
            !rt_interner_add(&inventory->found[RT_TOPIC_OTHER], bytes, size))
            result = -ENOMEM;
    }
    rt_interner_free(&unused);
    return result;
}
