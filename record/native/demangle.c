#include "native/demangle.h"

#include "budget.h"
#include "native/symbols.h"

#include <stdlib.h>
#include <string.h>

/* libstdc++'s, whose header is C++. */
char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);

static size_t length_without_suffixes(const char *name)
{
    static const char *const suffixes[] = {".cold",       ".isra", ".part",   ".constprop",  ".lto_priv",
                                           ".localalias", ".llvm", ".__uniq", ".specialized"};
    for (const char *dot = name; (dot = strchr(dot + 1, '.'));) {
        size_t length = 1 + strcspn(dot + 1, ".");
        for (size_t index = 0; index < RT_COUNT(suffixes); index++)
            if (strlen(suffixes[index]) == length && memcmp(dot, suffixes[index], length) == 0)
                return (size_t)(dot - name);
    }
    return strlen(name);
}

void rt_demangle(struct rt_buffer *out, const char *symbol)
{
    char name[RT_NAME_LIMIT + 1] = {0};
    memcpy(name, symbol, strnlen(symbol, RT_NAME_LIMIT));
    char *version = *name ? strchr(name + 1, '@') : NULL;
    bool is_stub = version && strcmp(version, "@plt") == 0;
    if (version)
        *version = '\0';
    if (*name)
        name[length_without_suffixes(name)] = '\0';
    char *plain = strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    rt_buffer_put_string(out, plain ? plain : name);
    rt_buffer_put_string(out, is_stub ? "@plt" : "");
    free(plain);
}
