/* The allowlist: which of a capture's text may go to a stranger. `rt-convert --redact` copies only that, and
 * `rt-analyze info` lists the rest, so the two can't disagree. Whatever isn't named here is private. */
#ifndef RT_PRIVACY_H
#define RT_PRIVACY_H

#include "buffer.h"

#include <rtrace/capture.h>

/* Stands in for text that needn't stay distinct. */
#define RT_REDACTED "[redacted]"

enum rt_topic {
    RT_TOPIC_HOST,
    RT_TOPIC_COMMAND,
    RT_TOPIC_OPTIONS,
    RT_TOPIC_METADATA,
    RT_TOPIC_SYSTEM,
    RT_TOPIC_DIRECTORY,
    RT_TOPIC_FILE,
    RT_TOPIC_CODE, /* the name of a method or a class */
    RT_TOPIC_THREAD,
    RT_TOPIC_SPAN,
    RT_TOPIC_MARK,
    RT_TOPIC_COUNTER,
    RT_TOPIC_LOG,
    RT_TOPIC_PROBE,
    RT_TOPIC_ARGUMENTS,   /* of a probe or a kernel function */
    RT_TOPIC_KERNEL_WORD, /* the name of a system call or an error */
    RT_TOPIC_NOTICE,
    RT_TOPIC_REASON, /* of a pause, a loss or an end */
    RT_TOPIC_VERSION,
    RT_TOPIC_OTHER,
    RT_TOPIC_COUNT,
};

struct rt_topic_type {
    const char *key;     /* in JSON */
    const char *title;   /* for people */
    const char *neutral; /* with a number, it stands in for private text: "span-3"; NULL for RT_REDACTED */
};

extern const struct rt_topic_type rt_topic_types[RT_TOPIC_COUNT];

/* The topic of the string at this offset in an event of this kind. */
enum rt_topic rt_topic_of_field(enum rt_event_kind kind, size_t offset);
/* Whether the text is empty, on its topic's allowlist, or only stands in for other text. */
bool rt_text_is_public(enum rt_topic topic, struct rt_text text);
/* Whether the text is what --redact puts in the place of private text. */
bool rt_text_is_neutral(enum rt_topic topic, struct rt_text text);

/* Whether it is what a build id should be: hexadecimal digits. */
bool rt_text_is_build_id(struct rt_text text);

/* Appends what may be said of the pair's value, and returns its topic. If nothing, its key is private too. */
enum rt_topic rt_put_public_meta(struct rt_buffer *out, const struct rt_meta *pair);

#endif
