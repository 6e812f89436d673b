/* What it takes to demangle the names of C++ and Rust safely. Whoever calls the demangler links libstdc++. */
#ifndef RT_MANGLED_H
#define RT_MANGLED_H

#include <stdbool.h>
#include <stddef.h>

/* libstdc++'s, whose header is C++. */
char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);

/* Whether demangling it might take very long. */
bool rt_mangled_could_explode(const char *name);
/* Shortens a demangled name in place. */
void rt_drop_rust_hash(char *name);

#endif
