#include "traced.h"

#include <string.h>

static bool lists(const char *list, const char *word)
{
    for (;; list++) {
        size_t size = strcspn(list, ", ");
        if (size == strlen(word) && memcmp(list, word, size) == 0)
            return true;
        list += size;
        if (*list != ',')
            return false;
    }
}

static bool has_option(const char *options, const char *word)
{
    static const char name[] = "--trace";
    const size_t size = sizeof name - 1;
    for (const char *at = options; *at; at += strcspn(at, " "), at += strspn(at, " "))
        if (strncmp(at, name, size) == 0 && (at[size] == ' ' || at[size] == '=') &&
            lists(at + size + 1, word))
            return true;
    return false;
}

bool rt_run_traces(const struct rt_run *run, const char *word)
{
    for (size_t index = 0; index < run->meta_count; index++)
        if (run->meta[index].scope == RT_META_SYSTEM && strcmp(run->meta[index].key.bytes, "options") == 0)
            return has_option(run->meta[index].value.bytes, word);
    return false;
}
