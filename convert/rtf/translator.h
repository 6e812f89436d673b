/* Turns a reader's ids into a writer's. All text passes through here, and only when something that is copied
 * refers to it, so this is also where text is redacted. A failure is kept in `failed` or in the writer. */
#ifndef RT_TRANSLATOR_H
#define RT_TRANSLATOR_H

#include "interner.h"
#include "map.h"
#include "privacy.h"
#include "splice.h"

#include <rtrace/reader.h>
#include <rtrace/writer.h>

struct rt_id_table {
    uint32_t *ids; /* the writer's by the reader's; 0 if not yet known */
    size_t used;
    size_t capacity;
};

struct rt_translator {
    const struct rt_reader *reader;
    struct rt_writer *writer;
    bool redacts;
    bool failed;

    struct rt_id_table methods;
    struct rt_splice splice; /* knows the same methods */
    struct rt_id_table stacks;
    struct rt_id_table strings[RT_TOPIC_COUNT];
    uint32_t *pending;
    size_t pending_capacity;

    /* These number the private texts, alike in all runs. */
    struct rt_interner secrets[RT_TOPIC_COUNT];
    struct rt_buffer neutral[RT_TOPIC_COUNT];
    struct rt_buffer name;
};

void rt_translator_free(struct rt_translator *translator);
/* Call it when the reader's or the writer's epoch changes. */
void rt_translator_forget(struct rt_translator *translator);

/* The text, or what stands in for it, which is valid until the next call with that topic. */
struct rt_text rt_translate_text(struct rt_translator *translator, enum rt_topic topic, struct rt_text text);
uint32_t rt_translate_method(struct rt_translator *translator, uint32_t id);
/* Replaces the ids of the event's strings and stacks, or of its method. Keys are the caller's business. */
void rt_translate_event(struct rt_translator *translator, struct rt_event *event);

#endif
