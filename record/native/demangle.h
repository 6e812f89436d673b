/* From a symbol to the name that a capture shows. */
#ifndef RT_NATIVE_DEMANGLE_H
#define RT_NATIVE_DEMANGLE_H

#include "buffer.h"

/* Appends the name without its version and without the suffixes that compilers give to the parts and copies
 * of a function. C++ is demangled, with the types of the parameters. */
void rt_demangle(struct rt_buffer *out, const char *symbol);
/* Whether the symbol, which may be NULL, is of a part that GCC has split from a function. */
bool rt_symbol_is_part(const char *symbol);

#endif
