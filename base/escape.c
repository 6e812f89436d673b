#include "escape.h"

#include <string.h>

/* The length of the UTF-8 sequence at `bytes`, or 0 if it is malformed, overlong or a surrogate. */
static size_t decode_utf8(const unsigned char *bytes, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    size_t length = *code >= 0xf8 ? 0 : *code >= 0xf0 ? 4 : *code >= 0xe0 ? 3 : *code >= 0xc0 ? 2 : 0;
    if (!length || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[index] & 0x3f);
    }
    return *code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff) ? 0 : length;
}

bool rt_is_utf8(const char *bytes, size_t size)
{
    uint32_t code;
    for (size_t at = 0, length; at < size; at += length)
        if (!(length = decode_utf8((const unsigned char *)bytes + at, size - at, &code)))
            return false;
    return true;
}

static bool is_inert(uint32_t code)
{
    return !(code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
             (code >= 0x2066 && code <= 0x2069) || code == 0xfeff || code == 0xfffe || code == 0xffff);
}

void rt_escape_printable(struct rt_buffer *out, const char *bytes, size_t size, const char *also)
{
    size_t copied = 0;
    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = decode_utf8((const unsigned char *)bytes + at, size - at, &code);
        bool looks_escaped = code == '\\' && at + 1 < size && bytes[at + 1] == 'x';
        if (length && is_inert(code) && !looks_escaped && !(also && length == 1 && strchr(also, (int)code))) {
            at += length;
            continue;
        }
        rt_buffer_put(out, bytes + copied, at - copied);
        rt_buffer_printf(out, "\\x%02X", (unsigned char)bytes[at]);
        copied = ++at;
    }
    if (size)
        rt_buffer_put(out, bytes + copied, size - copied);
}

void rt_escape_json(struct rt_buffer *out, const char *bytes, size_t size)
{
    rt_buffer_put_byte(out, '"');
    for (size_t at = 0, length; at < size; at += length ? length : 1) {
        uint32_t code;
        length = decode_utf8((const unsigned char *)bytes + at, size - at, &code);
        bool opens_markup = code == '<' && at + 1 < size && (bytes[at + 1] == '/' || bytes[at + 1] == '!');
        if (!length)
            rt_buffer_printf(out, "\\\\x%02X", (unsigned char)bytes[at]);
        else if (code == '"' || code == '\\')
            rt_buffer_printf(out, "\\%c", (char)code);
        else if (!is_inert(code) || opens_markup)
            rt_buffer_printf(out, "\\u%04x", (unsigned)code);
        else
            rt_buffer_put(out, bytes + at, length);
    }
    rt_buffer_put_byte(out, '"');
}

void rt_escape_xml(struct rt_buffer *out, const char *bytes, size_t size)
{
    static const char *const entities[] = {
        ['"'] = "&quot;", ['&'] = "&amp;", ['\''] = "&apos;", ['<'] = "&lt;", ['>'] = "&gt;"};
    size_t copied = 0;
    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = decode_utf8((const unsigned char *)bytes + at, size - at, &code);
        const char *entity = length && code < sizeof entities / sizeof *entities ? entities[code] : NULL;
        if (length && is_inert(code) && !entity) {
            at += length;
            continue;
        }
        rt_buffer_put(out, bytes + copied, at - copied);
        if (entity)
            rt_buffer_put_string(out, entity);
        else
            rt_buffer_printf(out, "\\x%02X", (unsigned char)bytes[at]);
        copied = ++at;
    }
    if (size)
        rt_buffer_put(out, bytes + copied, size - copied);
}

void rt_escape_shell(struct rt_buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (*word && !word[strspn(word, plain)]) {
        rt_buffer_put_string(out, word);
        return;
    }
    rt_buffer_put_byte(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            rt_buffer_put_string(out, "'\\''");
        else
            rt_buffer_put_byte(out, (uint8_t)*word);
    }
    rt_buffer_put_byte(out, '\'');
}

static void put_backticks(struct rt_buffer *out, size_t count)
{
    while (count--)
        rt_buffer_put_byte(out, '`');
}

void rt_escape_markdown(struct rt_buffer *out, const char *bytes, size_t size, bool in_table)
{
    /* A span ends at as many backticks as began it. Some renderers count only so many. */
    enum {
        MOST_BACKTICKS = 8
    };
    size_t longest = 0;
    for (size_t at = 0, run = 0; at < size; at++) {
        run = bytes[at] == '`' ? run + 1 : 0;
        longest = run > longest ? run : longest;
    }
    bool spells_backticks = longest >= MOST_BACKTICKS;
    size_t fence = spells_backticks ? 1 : longest + 1;
    const char *padding = fence > 1 || !size ? " " : "";
    put_backticks(out, fence);
    rt_buffer_put_string(out, padding);
    for (size_t at = 0; at < size; at++) {
        /* Renderers disagree on whether a backslash of the text's own undoes the one that escapes a "|". */
        bool is_ambiguous = in_table && bytes[at] == '\\' && at + 1 < size && bytes[at + 1] == '|';
        if (is_ambiguous || (spells_backticks && bytes[at] == '`'))
            rt_buffer_printf(out, "\\x%02X", (unsigned)bytes[at]);
        else if (in_table && bytes[at] == '|')
            rt_buffer_put_string(out, "\\|");
        else
            rt_buffer_put_byte(out, (uint8_t)bytes[at]);
    }
    rt_buffer_put_string(out, padding);
    put_backticks(out, fence);
}
