/* Tries a layout on the live process. A table for another build may be off by a word and still read as
 * something, so nothing is trusted until the process's own pointers agree with it. */
#ifndef RT_RUBY_VERIFY_H
#define RT_RUBY_VERIFY_H

#include "ruby/threads.h"

/* Whether `address` is the VM: its main thread points back to it. */
bool rt_verify_is_vm(const struct rt_ruby *ruby, uint64_t address);

/* Needs `vm`, and sets `main_ractor`. Returns NULL and the main thread, or what didn't fit. */
const char *rt_verify_threads(struct rt_ruby *ruby, struct rt_ruby_thread *main_thread);
/* Returns NULL, or what didn't fit. */
const char *rt_verify_stack(struct rt_ruby *ruby, const struct rt_ruby_thread *main_thread);

/* Each of these guards one feature. */
bool rt_verify_class_names(struct rt_ruby *ruby, const struct rt_ruby_thread *main_thread);
bool rt_verify_thread_names(const struct rt_ruby *ruby, const struct rt_ruby_thread *main_thread);

#endif
