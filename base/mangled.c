#include "mangled.h"

#include <string.h>

enum {
    SAFE_DOUBLINGS = 12,
    PACK_DOUBLINGS = 5,
};

/* Each reference to an earlier part (S1_, T_) can double the result, and a pack (Dp, sp) can multiply it. So
 * a name of 200 bytes can take years. */
bool rt_mangled_could_explode(const char *name)
{
    size_t doublings = 0;
    for (const char *at = name; *at; at++) {
        if ((*at == 'S' || *at == 'T') &&
            at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_')
            doublings++;
        else if ((*at == 'D' || *at == 's') && at[1] == 'p')
            doublings += PACK_DOUBLINGS;
    }
    return doublings > SAFE_DOUBLINGS;
}

/* Rust, in which YJIT is written, ends a path with "::h" and 16 digits that change with every build. */
void rt_drop_rust_hash(char *name)
{
    char *hash = strrchr(name, ':');
    if (hash && hash - name > 1 && hash[1] == 'h' && strspn(hash + 2, "0123456789abcdef") == 16 && !hash[18])
        hash[-1] = '\0';
}
