/* From a capture's encodings to UTF-8. */
#ifndef RT_TEXT_H
#define RT_TEXT_H

#include "buffer.h"

#include <rtrace/capture.h>

/* Appends the text as UTF-8 if its encoding is known and it is valid in it, else its bytes as they are. */
void rt_text_decode(struct rt_buffer *out, struct rt_text text);

#endif
