#include "wildcards.h"

/* Only the latest star is ever tried again, so no pattern takes more than quadratic time. */
bool rt_wildcards_match(const char *pattern, size_t pattern_size, const char *text, size_t size,
                        enum rt_wildcards wildcards)
{
    size_t at = 0;
    size_t after_star = 0;
    size_t retry = 0;
    for (size_t index = 0; index < size;) {
        if (at < pattern_size && pattern[at] == '*') {
            after_star = ++at;
            retry = index;
        } else if (at < pattern_size && (pattern[at] == text[index] ||
                                         (pattern[at] == '?' && wildcards == RT_STAR_AND_QUESTION_MARK))) {
            at++;
            index++;
        } else if (after_star) {
            at = after_star;
            index = ++retry;
        } else {
            return false;
        }
    }
    while (at < pattern_size && pattern[at] == '*')
        at++;
    return at == pattern_size;
}
