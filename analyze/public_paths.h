/* The part of a source file's path that may go to a stranger: what lies inside its gem, Ruby's library or its
 * project. A capture doesn't say where a project begins, so that goes by Ruby's conventions, and in doubt
 * only the file's own name is kept. The result depends on nothing but the path, so it is the same in any
 * capture. */
#ifndef RT_PUBLIC_PATHS_H
#define RT_PUBLIC_PATHS_H

#include "buffer.h"

#include <rtrace/capture.h>

/* Divides a method's file into the directory that has to go and the rest. Returns false if the rest isn't
 * public either, as for "(eval at /app/x.rb:1)". A path inside the kernel's source tree is public as it is.
 */
bool rt_source_split(const struct rt_method *method, struct rt_text *directory, struct rt_text *rest);

/* Rails names a template's method after its whole path, in underscores. Appends the method's name without the
 * hidden directory of its file. */
void rt_put_name_without(struct rt_buffer *out, struct rt_text name, struct rt_text directory);

/* The file name of a program or a library, which is public. The directory before it is not. */
struct rt_text rt_module_split(struct rt_text path, struct rt_text *directory);

#endif
