#include "traced.h"

#include "budget.h"

#include <fnmatch.h>
#include <string.h>

const struct rt_edit_type rt_edit_types[] = {
    {"cut-start", "cut at the start"},
    {"cut-end", "cut at the end"},
    {"cut-threads", "cut to some of its threads"},
    {"merged", "merged from several pieces"},
    {"repaired", "repaired: the original was damaged or unfinished"},
    {"redacted", "redacted"},
    {"dropped-unknown", "dropped events of a newer format"},
    {"dropped-alloc", "dropped the traced allocations"},
    {"dropped-calls", "dropped the traced calls"},
    {"dropped-gvl", "dropped the traced changes of state"},
    {"dropped-raise", "dropped the traced exceptions"},
    {"dropped-remarks", "dropped the marks, logs and counters"},
    {"dropped-retained", "dropped the retained objects"},
    {"dropped-malloc", "dropped the traced calls of malloc and free"},
    {"dropped-leaked", "dropped the list of unfreed memory"},
    {"dropped-syscalls", "dropped the system calls"},
    {"dropped-probes", "dropped the probe hits"},
    {"dropped-kernel", "dropped the kernel's stacks"},
    {"dropped-oldest", "dropped the oldest time"},
    {0},
};

bool rt_text_is(struct rt_text text, const char *string)
{
    return text.size == strlen(string) && memcmp(text.bytes, string, text.size) == 0;
}

bool rt_meta_is_system(const struct rt_meta *pair, const char *key)
{
    return pair->scope == RT_META_SYSTEM && rt_text_is(pair->key, key);
}

/* Splits off `size` bytes, and drops the separator that follows them. */
static struct rt_text take(struct rt_text *text, size_t size)
{
    struct rt_text front = {text->bytes, size};
    size += size < text->size;
    text->bytes += size;
    text->size -= size;
    return front;
}

bool rt_text_next_item(struct rt_text *list, char separator, struct rt_text *item)
{
    if (!list->size)
        return false;
    const char *end = memchr(list->bytes, separator, list->size);
    *item = take(list, end ? (size_t)(end - list->bytes) : list->size);
    return true;
}

bool rt_text_lists(struct rt_text list, struct rt_text word)
{
    for (struct rt_text item; rt_text_next_item(&list, ',', &item);)
        if (item.size == word.size && memcmp(item.bytes, word.bytes, word.size) == 0)
            return true;
    return false;
}

bool rt_options_next_word(struct rt_text *options, struct rt_text *word)
{
    if (!options->size)
        return false;
    size_t size = 0;
    for (bool is_quoted = false; size < options->size && (is_quoted || options->bytes[size] != ' '); size++) {
        if (options->bytes[size] == '\'')
            is_quoted = !is_quoted;
        else if (options->bytes[size] == '\\' && !is_quoted && size + 1 < options->size)
            size++;
    }
    *word = take(options, size);
    return true;
}

bool rt_options_take_value(struct rt_text *options, struct rt_text word, const char *name,
                           struct rt_text *value)
{
    if (rt_text_is(word, name))
        return rt_options_next_word(options, value);
    size_t size = strlen(name);
    size_t quote = word.size > 2 && word.bytes[0] == '\'';
    if (word.size <= size + 2 * quote || memcmp(word.bytes + quote, name, size) != 0 ||
        word.bytes[quote + size] != '=')
        return false;
    *value = (struct rt_text){word.bytes + quote + size + 1, word.size - 2 * quote - size - 1};
    return true;
}

static struct rt_text system_value(const struct rt_run *run, const char *key)
{
    for (size_t index = 0; index < run->meta_count; index++)
        if (rt_meta_is_system(&run->meta[index], key))
            return run->meta[index].value;
    return rt_text_of(NULL);
}

bool rt_run_traces(const struct rt_run *run, const char *word)
{
    struct rt_text options = system_value(run, "options");
    struct rt_text list;
    for (struct rt_text option; rt_options_next_word(&options, &option);)
        if (rt_options_take_value(&options, option, "--trace", &list) &&
            rt_text_lists(list, rt_text_of(word)))
            return true;
    return false;
}

bool rt_run_has_option(const struct rt_run *run, const char *name)
{
    struct rt_text options = system_value(run, "options");
    struct rt_text value;
    for (struct rt_text option; rt_options_next_word(&options, &option);)
        if (rt_options_take_value(&options, option, name, &value))
            return true;
    return false;
}

static struct rt_text without_quotes(struct rt_text text)
{
    bool is_quoted = text.size >= 2 && text.bytes[0] == '\'' && text.bytes[text.size - 1] == '\'';
    return is_quoted ? (struct rt_text){text.bytes + 1, text.size - 2} : text;
}

static bool matches(struct rt_text glob, const char *name)
{
    char pattern[64];
    if (glob.size >= sizeof pattern)
        return false;
    memcpy(pattern, glob.bytes, glob.size);
    pattern[glob.size] = '\0';
    return fnmatch(pattern, name, 0) == 0;
}

/* A bit for each of them that usdt:[LIB:]PROVIDER:NAME matches. */
static unsigned match_gc_probes(struct rt_text spec)
{
    static const char *const names[] = {"gc__mark__begin", "gc__mark__end", "gc__sweep__begin",
                                        "gc__sweep__end"};
    struct rt_text provider = rt_text_of(NULL);
    struct rt_text name;
    if (!rt_text_next_item(&spec, ':', &name) || !rt_text_is(name, "usdt"))
        return 0;
    for (struct rt_text part; rt_text_next_item(&spec, ':', &part); name = part)
        provider = name;
    unsigned found = 0;
    for (size_t index = 0; index < RT_COUNT(names); index++)
        found |= matches(provider, "ruby") && matches(name, names[index]) ? 1U << index : 0;
    return found;
}

bool rt_run_probes_gc(const struct rt_run *run)
{
    struct rt_text options = system_value(run, "options");
    struct rt_text spec;
    unsigned found = 0;
    for (struct rt_text option; rt_options_next_word(&options, &option);)
        if (rt_options_take_value(&options, option, "--probe", &spec))
            found |= match_gc_probes(without_quotes(spec));
    return found == 0xf;
}

void rt_put_option_values(struct rt_buffer *out, struct rt_text options, const char *name)
{
    struct rt_text list;
    size_t start = out->size;
    for (struct rt_text option; rt_options_next_word(&options, &option);) {
        if (rt_options_take_value(&options, option, name, &list)) {
            list = without_quotes(list);
            rt_buffer_put_string(out, out->size > start ? "," : "");
            rt_buffer_put(out, list.bytes, list.size);
        }
    }
}

void rt_put_traced(struct rt_buffer *out, const struct rt_run *run)
{
    rt_put_option_values(out, system_value(run, "options"), "--trace");
}

unsigned rt_run_edits(const struct rt_run *run)
{
    struct rt_text list = system_value(run, RT_EDITS_KEY);
    unsigned edits = 0;
    for (unsigned bit = 0; rt_edit_types[bit].word; bit++)
        edits |= rt_text_lists(list, rt_text_of(rt_edit_types[bit].word)) ? 1U << bit : 0;
    return edits;
}

void rt_put_edits(struct rt_buffer *out, unsigned edits)
{
    for (unsigned bit = 0; rt_edit_types[bit].word; bit++)
        if (edits >> bit & 1)
            rt_buffer_printf(out, "%s%s", edits & ((1U << bit) - 1) ? "," : "", rt_edit_types[bit].word);
}
