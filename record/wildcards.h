/* Matching names with wildcards. Unlike with fnmatch, brackets and backslashes are ordinary bytes. */
#ifndef RT_WILDCARDS_H
#define RT_WILDCARDS_H

#include <stdbool.h>
#include <stddef.h>

/* `*` stands for any bytes, and `?` for one. */
enum rt_wildcards {
    RT_STAR_ONLY, /* for Ruby's names, which may end in `?` */
    RT_STAR_AND_QUESTION_MARK,
};

bool rt_wildcards_match(const char *pattern, size_t pattern_size, const char *text, size_t size,
                        enum rt_wildcards wildcards);

#endif
