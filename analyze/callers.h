/* Who made a system call or hit a probe: the innermost frame of the program's own code. */
#ifndef RT_CALLERS_H
#define RT_CALLERS_H

#include <rtrace/reader.h>

/* The part of one of the reader's stacks that ends in that frame. It is the innermost Ruby that isn't built
 * into the interpreter, or else native code outside the C library, or else the leaf. Nothing is looked for
 * beyond a marker such as [unknown], which may be hiding it. */
uint32_t rt_find_caller(const struct rt_reader *reader, uint32_t stack);

#endif
