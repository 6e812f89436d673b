#include "privacy.h"

#include "budget.h"
#include "traced.h"

#include <string.h>

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LONGEST_KEYWORD 64

#define RUBY_PROBES                                                                                     \
    "method__entry,method__return,cmethod__entry,cmethod__return,require__entry,require__return,"       \
    "find__require__entry,find__require__return,load__entry,load__return,raise,object__create,array__"  \
    "create,"                                                                                           \
    "hash__create,string__create,symbol__create,parse__begin,parse__end,gc__mark__begin,gc__mark__end," \
    "gc__sweep__begin,gc__sweep__end,method__cache__clear"

const struct rt_topic_type rt_topic_types[RT_TOPIC_COUNT] = {
    [RT_TOPIC_HOST] = {"hosts", "Host names"},
    [RT_TOPIC_COMMAND] = {"commands", "Command lines", "command"},
    [RT_TOPIC_OPTIONS] = {"options", "The recorder's options"},
    [RT_TOPIC_METADATA] = {"metadata", "Metadata"},
    [RT_TOPIC_SYSTEM] = {"system", "Details of the system"},
    [RT_TOPIC_DIRECTORY] = {"directories", "Directories"},
    [RT_TOPIC_FILE] = {"files", "Names of evaluated code and other files", "file"},
    [RT_TOPIC_CODE] = {"code", "Names of code that hold a path", "code"},
    [RT_TOPIC_THREAD] = {"threads", "Thread names", "thread"},
    [RT_TOPIC_SPAN] = {"spans", "Span names", "span"},
    [RT_TOPIC_MARK] = {"marks", "Mark names", "mark"},
    [RT_TOPIC_COUNTER] = {"counters", "Counter names", "counter"},
    [RT_TOPIC_LOG] = {"logs", "Log messages"},
    [RT_TOPIC_PROBE] = {"probes", "Probe names", "probe"},
    [RT_TOPIC_ARGUMENTS] = {"arguments", "Arguments of probes and kernel functions"},
    [RT_TOPIC_KERNEL_WORD] = {"kernel_words", "System calls and errors in free text", "word"},
    [RT_TOPIC_NOTICE] = {"notices", "Notices", "redacted-notice"},
    [RT_TOPIC_REASON] = {"reasons", "Reasons in free text", "reason"},
    [RT_TOPIC_VERSION] = {"versions", "Versions in free text", "version"},
    [RT_TOPIC_OTHER] = {"other", "Other text", "text"},
};

#define AT(member) offsetof(struct rt_event, member)

static const struct {
    enum rt_event_kind kind;
    enum rt_topic topic;
    size_t offset;
} field_topics[] = {
    {RT_EVENT_ALLOC, RT_TOPIC_CODE, AT(alloc.class_name)},
    {RT_EVENT_RAISE, RT_TOPIC_CODE, AT(raise.class_name)},
    {RT_EVENT_RETAINED, RT_TOPIC_CODE, AT(retained.class_name)},
    {RT_EVENT_AMOUNT, RT_TOPIC_CODE, AT(amount.class_name)},
    {RT_EVENT_SPAN_BEGIN, RT_TOPIC_SPAN, AT(span_begin.name)},
    {RT_EVENT_SPAN_END, RT_TOPIC_SPAN, AT(span_end.name)},
    {RT_EVENT_MARK, RT_TOPIC_MARK, AT(mark.name)},
    {RT_EVENT_COUNTER, RT_TOPIC_COUNTER, AT(counter.name)},
    {RT_EVENT_LOG, RT_TOPIC_LOG, AT(log.text)},
    {RT_EVENT_NOTICE, RT_TOPIC_NOTICE, AT(notice.text)},
    {RT_EVENT_GC, RT_TOPIC_REASON, AT(gc.reason)},
    {RT_EVENT_LOST, RT_TOPIC_REASON, AT(lost.reason)},
    {RT_EVENT_END, RT_TOPIC_REASON, AT(end.reason)},
    {RT_EVENT_SYSCALL, RT_TOPIC_KERNEL_WORD, AT(syscall.name)},
    {RT_EVENT_SYSCALL, RT_TOPIC_KERNEL_WORD, AT(syscall.error)},
    {RT_EVENT_PROBE, RT_TOPIC_PROBE, AT(probe.name)},
    {RT_EVENT_PROBE, RT_TOPIC_ARGUMENTS, AT(probe.arguments)},
    {RT_EVENT_KERNEL_STACK, RT_TOPIC_COMMAND, AT(kernel_stack.command)},
    {RT_EVENT_KERNEL_STACK, RT_TOPIC_KERNEL_WORD, AT(kernel_stack.error)},
    {RT_EVENT_KERNEL_CALL, RT_TOPIC_KERNEL_WORD, AT(kernel_call.error)},
    {RT_EVENT_KERNEL_CALL, RT_TOPIC_ARGUMENTS, AT(kernel_call.arguments)},
};

enum rt_topic rt_topic_of_field(enum rt_event_kind kind, size_t offset)
{
    for (size_t index = 0; index < RT_COUNT(field_topics); index++)
        if (field_topics[index].kind == kind && field_topics[index].offset == offset)
            return field_topics[index].topic;
    return RT_TOPIC_OTHER;
}

/* How many of the first bytes are among these. */
static size_t prefix_size(struct rt_text text, const char *allowed)
{
    size_t size = 0;
    while (size < text.size && text.bytes[size] && strchr(allowed, text.bytes[size]))
        size++;
    return size;
}

static bool is_made_of(struct rt_text text, const char *allowed)
{
    return text.size && text.size <= LONGEST_KEYWORD && prefix_size(text, allowed) == text.size;
}

/* "newobj, nofree" */
static bool is_keywords(struct rt_text text)
{
    for (size_t index = 0; index < text.size; index++)
        if (text.bytes[index] == ' ' && (!index || text.bytes[index - 1] != ','))
            return false;
    return is_made_of(text, LOWER UPPER DIGITS "_-, ");
}

/* "yjit", "x86_64", "ruby 3.1.2" */
static bool is_version(struct rt_text text)
{
    struct rt_text name;
    return rt_text_next_item(&text, ' ', &name) && is_made_of(name, LOWER DIGITS "_-") &&
           (!text.size || (prefix_size(text, DIGITS) && is_made_of(text, LOWER DIGITS ".-")));
}

/* A slash is in a name only as the operator: at its end in Ruby, and after that word in C++. */
static bool holds_path(struct rt_text name)
{
    const size_t word = strlen("operator");
    for (size_t at = 0; at + 1 < name.size; at++) {
        if (name.bytes[at] != '/')
            continue;
        if (at < word || memcmp(name.bytes + at - word, "operator", word) != 0 ||
            !strchr("(=<", name.bytes[at + 1]))
            return true;
    }
    return false;
}

/* Ruby's own probes, and the kernel's tracepoints. Any other may name a program or its functions. */
static bool is_common_probe(struct rt_text name)
{
    struct rt_text group;
    if (!rt_text_next_item(&name, ':', &group))
        return false;
    if (rt_text_is(group, "ruby"))
        return rt_text_lists(rt_text_of(RUBY_PROBES), name);
    return rt_text_is(group, "tracepoint") && is_made_of(name, LOWER DIGITS "_");
}

bool rt_text_is_build_id(struct rt_text text)
{
    return is_made_of(text, DIGITS "abcdef");
}

bool rt_text_is_neutral(enum rt_topic topic, struct rt_text text)
{
    const char *neutral = rt_topic_types[topic].neutral;
    if (!neutral)
        return rt_text_is(text, RT_REDACTED);
    size_t size = strlen(neutral);
    return text.size > size + 1 && memcmp(text.bytes, neutral, size) == 0 && text.bytes[size] == '-' &&
           is_made_of((struct rt_text){text.bytes + size + 1, text.size - size - 1}, DIGITS);
}

bool rt_text_is_public(enum rt_topic topic, struct rt_text text)
{
    if (text.encoding && !is_made_of(rt_text_of(text.encoding), LOWER UPPER DIGITS "_-."))
        return false;
    if (!text.size || rt_text_is_neutral(topic, text))
        return true;
    switch (topic) {
    case RT_TOPIC_CODE:
        return !holds_path(text);
    case RT_TOPIC_THREAD:
        return rt_text_is(text, "main");
    case RT_TOPIC_REASON:
        return is_keywords(text) || rt_text_is(text, "slow span");
    case RT_TOPIC_PROBE:
        return is_common_probe(text);
    case RT_TOPIC_KERNEL_WORD:
        return is_made_of(text, LOWER UPPER DIGITS "_");
    case RT_TOPIC_VERSION:
        return is_version(text);
    default:
        return false;
    }
}

/* The options that say what the events mean. Any other is left out, with its value. */
static const struct {
    const char *name;
    const char *allowed; /* in its value; NULL for a flag */
} public_options[] = {
    {"--trace", LOWER ",-"},
    {"--rate", DIGITS},
    {"-r", DIGITS},
    {"--min-duration", DIGITS ".numsh"},
    {"--max-depth", DIGITS},
    {"--alloc-every", DIGITS},
    {"--only", ""},
    {"--paused"},
    {"--no-children"},
    {"--native"},
    {"--native-all"},
    {"--kernel-stacks"},
    {"--trace-stacks"},
    {"--malloc-every", DIGITS ".kKmMgGiB"},
    {"--syscalls", LOWER DIGITS "_,*?'"},
    {"--probe", ""},
    {"--kernel", ""},
    {"--comm", ""},
    {"--all-processes"},
    {"--errors", UPPER DIGITS "_,"},
    {"--ignore-errors", UPPER DIGITS "_,"},
    {"--successes"},
    {"--slower-than", DIGITS ".numsh"},
    {"--kernel-calls"},
    {"--kernel-args"},
};

static void put_public_options(struct rt_buffer *out, struct rt_text options)
{
    const char *separator = "";
    for (struct rt_text word; rt_options_next_word(&options, &word);) {
        for (size_t index = 0; index < RT_COUNT(public_options); index++) {
            const char *name = public_options[index].name;
            const char *allowed = public_options[index].allowed;
            struct rt_text value;
            if (allowed ? !rt_options_take_value(&options, word, name, &value) : !rt_text_is(word, name))
                continue;
            rt_buffer_printf(out, "%s%s", separator, name);
            separator = " ";
            if (allowed && is_made_of(value, allowed))
                rt_buffer_printf(out, " %.*s", (int)value.size, value.bytes);
            else if (allowed)
                rt_buffer_put_string(out, " " RT_REDACTED);
            break;
        }
    }
}

enum rt_topic rt_put_public_meta(struct rt_buffer *out, const struct rt_meta *pair)
{
    if (pair->scope != RT_META_SYSTEM)
        return RT_TOPIC_METADATA;
    if (rt_text_is(pair->key, "options")) {
        put_public_options(out, pair->value);
        return RT_TOPIC_OPTIONS;
    }
    if (rt_text_is(pair->key, RT_EDITS_KEY))
        rt_put_edits(out, rt_run_edits(&(struct rt_run){.meta = pair, .meta_count = 1}));
    /* What follows a kernel's numbers is up to whoever built it, and may name a company or a machine. */
    else if (rt_text_is(pair->key, "kernel"))
        rt_buffer_put(out, pair->value.bytes, prefix_size(pair->value, DIGITS "."));
    else if (rt_text_lists(rt_text_of("recorder,machine,backend," RT_IMPORTED_KEY), pair->key) &&
             is_version(pair->value))
        rt_buffer_put(out, pair->value.bytes, pair->value.size);
    return rt_text_is(pair->key, "host") ? RT_TOPIC_HOST : RT_TOPIC_SYSTEM;
}
