/* Finds the Ruby in a process, and a layout that fits it. */
#ifndef RT_RUBY_DISCOVER_H
#define RT_RUBY_DISCOVER_H

#include "ruby/ruby.h"

/* Tries the built-in tables, then the interpreter's own debug information; with a `given` layout, only that.
 * Returns 0 and a Ruby for the caller to free, or:
 *   -ENOENT   the process has no Ruby loaded
 *   -EAGAIN   it has, but no layout fits: it may be starting, or be a build that we don't know
 *   -ENOTSUP  it is a Ruby that can't be recorded */
int rt_ruby_discover(const struct rt_handle *process, const struct rt_layout *given, struct rt_ruby **ruby,
                     struct rt_error *error);

/* Calls `tell` with a sentence for each thing that can't be read from this Ruby. */
void rt_ruby_list_shortfalls(const struct rt_ruby *ruby, void (*tell)(void *context, const char *sentence),
                             void *context);

/* For waiting on a Ruby that is starting, at a hundredth of the cost of asking rt_ruby_discover. Zeroed, as
 * when the interpreter isn't loaded yet, it says that Ruby may have started. */
struct rt_start_signs {
    pid_t pid;
    uint64_t variables[3];
};

struct rt_start_signs rt_ruby_start_signs(const struct rt_handle *process);
bool rt_ruby_may_have_started(const struct rt_start_signs *signs);

#endif
