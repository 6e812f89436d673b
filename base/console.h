/* What the programs say on stderr. Libraries never call this. Every message is made safe for a terminal,
 * so it may hold text from a capture or a target. */
#ifndef RT_CONSOLE_H
#define RT_CONSOLE_H

#include <stdbool.h>

#define RT_VERSION "0.1.0"

/* `program` starts each message, and must outlive them. */
void rt_console_open(const char *program);

/* One message. Lines after its first are indented, so they can't pass for messages of their own. */
void rt_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether stderr is a terminal with this program in its foreground. */
bool rt_console_is_interactive(void);
/* Replaces the status line. Does nothing unless the console is interactive. */
void rt_status(const char *format, ...) __attribute__((format(printf, 1, 2)));
void rt_status_clear(void);

#endif
