/* The viewer's page as one HTML document, made of the files in page/ when the program is built. */
#ifndef RT_DOCUMENT_H
#define RT_DOCUMENT_H

#include "buffer.h"

#include <rtrace/capture.h>

/* Appends the page's Content-Security-Policy, which lets nothing load or run but its own script and style. A
 * served page may also ask its server. */
void rt_document_put_policy(struct rt_buffer *out, bool is_served);

/* Appends all that comes before the embedded data, if there is any. The title is plain text. */
void rt_document_begin(struct rt_buffer *out, struct rt_text title, bool is_served);
/* Appends the script, and what follows it. */
void rt_document_end(struct rt_buffer *out);

/* Appends the bytes in base64, with padding. */
void rt_put_base64(struct rt_buffer *out, const void *bytes, size_t size);

#endif
