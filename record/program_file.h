/* What the file that a command names shows before it is run. */
#ifndef RT_PROGRAM_FILE_H
#define RT_PROGRAM_FILE_H

#include <stdbool.h>

/* Whether it is plainly Ruby, or a script for it. A wrapper isn't. */
bool rt_command_is_ruby(const char *command);
/* Whether it is linked statically, and so loads nothing. */
bool rt_command_is_static(const char *command);

#endif
