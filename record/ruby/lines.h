/* Which line each instruction of a piece of Ruby code comes from. */
#ifndef RT_RUBY_LINES_H
#define RT_RUBY_LINES_H

#include "ruby/ruby.h"

/* Zeroed is empty. */
struct rt_lines {
    struct rt_line_start {
        uint32_t position; /* in words from the start of the code; rising */
        int32_t line;
    } * starts;
    size_t count;
};

/* Reads the table of the iseq with this body. The caller frees `lines->starts` with rt_free, whatever the
 * result. */
bool rt_lines_read(const struct rt_ruby *ruby, const struct rt_struct *body, struct rt_lines *lines);

/* The line that is being run when the program counter is `position` words into the code. */
int32_t rt_lines_find(const struct rt_lines *lines, uint64_t position);

#endif
