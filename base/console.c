#include "console.h"

#include "escape.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char *program_name = "rtrace";
static bool status_shown;

void rt_console_open(const char *program)
{
    program_name = program;
}

bool rt_console_is_interactive(void)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return false;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground < 0 || foreground == getpgrp();
}

void rt_status_clear(void)
{
    if (status_shown && rt_console_is_interactive())
        fputs("\r\033[K", stderr);
    status_shown = false;
}

void rt_say(const char *format, ...)
{
    /* On the stack, so that running out of memory can still be reported. */
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char escaped[4 * sizeof text + 1];
    struct rt_buffer out = {.bytes = escaped, .capacity = sizeof escaped};
    rt_status_clear();
    for (const char *line = text; line == text || *line;) {
        size_t size = strcspn(line, "\n");
        out.size = 0;
        /* Escaping at most quadruples a line, and the slack covers rt_buffer_printf's reserve. */
        rt_escape_printable(&out, line, size < sizeof text - 64 ? size : sizeof text - 64, NULL);
        fprintf(stderr, "%s%s %.*s\n", line == text ? program_name : "", line == text ? ":" : " ",
                (int)out.size, escaped);
        if (!line[size])
            break;
        line += size + 1;
    }
}

static size_t terminal_width(void)
{
#ifdef TIOCGWINSZ
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col)
        return window.ws_col;
#endif
    return 80;
}

void rt_status(const char *format, ...)
{
    if (!rt_console_is_interactive())
        return;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct rt_buffer out = {0};
    rt_escape_printable(&out, text, strlen(text), NULL);
    const char *line = rt_buffer_string(&out);
    /* A line that wraps can't be overwritten. Cut between characters. */
    size_t size = strnlen(line, terminal_width() - 1);
    while (size && (line[size] & 0xc0) == 0x80)
        size--;
    fprintf(stderr, "\r%.*s\033[K", (int)size, line);
    status_shown = true;
    rt_buffer_free(&out);
}
