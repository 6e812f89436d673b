/* Making untrusted bytes safe to show. */
#ifndef RT_ESCAPE_H
#define RT_ESCAPE_H

#include "buffer.h"

bool rt_is_utf8(const char *bytes, size_t size);

/* Appends the bytes as valid UTF-8 that is inert on a terminal and legal in XML. Invalid bytes, control
 * characters, line separators, bidirectional overrides and the ASCII characters in `also` (may be NULL)
 * become \xNN, a byte at a time. Distinct inputs stay distinct: a backslash before an "x" is escaped too. */
void rt_escape_printable(struct rt_buffer *out, const char *bytes, size_t size, const char *also);

/* Appends a JSON string, quotes included, that is also inert on a terminal and inside <script>. Valid UTF-8
 * reads back exactly; any other byte reads back as the text \xNN. */
void rt_escape_json(struct rt_buffer *out, const char *bytes, size_t size);

/* Appends XML text that is also fit for a quoted attribute. What isn't printable becomes \xNN. Like
 * rt_escape_json it leaves backslashes be, so text from rt_escape_printable is not escaped twice. */
void rt_escape_xml(struct rt_buffer *out, const char *bytes, size_t size);

/* Appends printable text as a Markdown code span, in which no markup, HTML or @mention has any effect. A
 * table's cell ends at a "|" even there, unless `in_table` escapes it. */
void rt_escape_markdown(struct rt_buffer *out, const char *bytes, size_t size, bool in_table);

/* Appends `word` so that a POSIX shell reads it back as one word, quoting only if it must. */
void rt_escape_shell(struct rt_buffer *out, const char *word);

#endif
