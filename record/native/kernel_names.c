#include "native/kernel_names.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "native/demangle.h"
#include "native/frame_cache.h"
#include "native/naming.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
    FILE_LIMIT = 128 << 20,
    /* The list has no sizes. Code further than this from a symbol was loaded since, or is hidden. */
    FUNCTION_LIMIT = 64 << 10,
    TEXT_DEPTH_LIMIT = 128,
};

struct rt_kernel_names {
    struct rt_symbols symbols;
    struct rt_frame_cache frames;
};

/* "ADDRESS TYPE name". What isn't code is kept without its name, since it marks where code ends. */
static void add_line(struct rt_symbols *symbols, const char *line)
{
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    if (!start || strnlen(rest, 4) < 4)
        return;
    const char *name = rest + 3;
    bool is_code = strchr("tTwW", rest[1]) && strcmp(name, "_etext") != 0 && strcmp(name, "_einittext") != 0;
    uint32_t rank = is_code ? 1 + (*name != '_') : 0;
    rt_symbols_add(symbols, start, start + FUNCTION_LIMIT, is_code ? name : "", rank);
}

int rt_kernel_symbols_read(struct rt_symbols *symbols, const char *path, struct rt_error *error)
{
    struct rt_buffer text = {0};
    int result = rt_read_file(AT_FDCWD, path, FILE_LIMIT, &text);
    rt_buffer_put_byte(&text, 0);
    char *rest = result || text.failed ? NULL : text.bytes;
    for (char *line; (line = strsep(&rest, "\n"));)
        add_line(symbols, line);
    rt_buffer_free(&text);
    rt_extents_sort(&symbols->extents);
    if (symbols->extents.count)
        return 0;
    if (result)
        return rt_fail(error, result, "can't read %s: %s", path, strerror(-result));
    return rt_fail(error, -EPERM,
                   "%s hides the kernel's addresses; that takes root or CAP_SYSLOG, and "
                   "kernel.kptr_restrict below 2",
                   path);
}

static void copy_word(char *out, size_t room, const char *word, const char *ends)
{
    size_t length = RT_MIN(strcspn(word, ends), room - 1);
    memcpy(out, word, length);
    out[length] = '\0';
}

void rt_kernel_symbol_parse(struct rt_kernel_symbol *symbol, const char *line)
{
    const char *bracket = line + strcspn(line, "[\n");
    copy_word(symbol->name, sizeof symbol->name, line, "+\t \n");
    copy_word(symbol->module, sizeof symbol->module, *bracket == '[' ? bracket : RT_KERNEL_ITSELF, " \n");
}

int rt_kernel_names_open(struct rt_kernel_names **names, struct rt_error *error)
{
    *names = rt_allocate(1, sizeof **names);
    if (!*names)
        return rt_fail_memory(error);
    int result = rt_kernel_symbols_read(&(*names)->symbols, "/proc/kallsyms", error);
    if (result) {
        rt_kernel_names_close(*names);
        *names = NULL;
    }
    return result;
}

void rt_kernel_names_close(struct rt_kernel_names *names)
{
    if (!names)
        return;
    rt_symbols_free(&names->symbols);
    rt_frame_cache_free(&names->frames);
    rt_free(names);
}

static uint32_t frame_of(struct rt_writer *writer, const char *line)
{
    struct rt_kernel_symbol symbol;
    rt_kernel_symbol_parse(&symbol, line);
    struct rt_buffer name = {0};
    rt_demangle(&name, symbol.name);
    struct rt_method method = {.name = rt_text_of("[unknown]"), .kind = RT_METHOD_MARKER};
    if (name.size && !name.failed && strncmp(symbol.name, "0x", 2) != 0)
        method = (struct rt_method){.name = rt_text_of(rt_buffer_string(&name)),
                                    .file = rt_text_of(symbol.module),
                                    .kind = RT_METHOD_KERNEL,
                                    .module = rt_text_of(symbol.module)};
    uint32_t frame = rt_writer_frame(writer, rt_writer_method(writer, &method), 0);
    rt_buffer_free(&name);
    return frame;
}

uint32_t rt_kernel_push(struct rt_kernel_names *names, struct rt_writer *writer, uint32_t parent,
                        const uint64_t *addresses, size_t count)
{
    while (count--) {
        uint64_t address = addresses[count] - (count > 0);
        const uint32_t *cached = rt_frame_cache_get(&names->frames, writer, address);
        uint32_t frame[2] = {cached ? *cached : 0};
        if (!cached) {
            uint64_t start;
            const char *name = rt_symbols_find(&names->symbols, address, &start);
            *frame = frame_of(writer, name ? name : "");
            rt_frame_cache_put(&names->frames, address, frame);
        }
        parent = rt_writer_stack(writer, parent, *frame);
    }
    return parent;
}

/* A line is "[<0>] name+0x1f/0x40 [module]". */
uint32_t rt_kernel_push_text(struct rt_writer *writer, uint32_t parent, const char *text)
{
    const char *lines[TEXT_DEPTH_LIMIT];
    size_t count = 0;
    while (count < TEXT_DEPTH_LIMIT && (text = strstr(text, ">] ")))
        lines[count++] = text += 3;
    while (count--)
        parent = rt_writer_stack(writer, parent, frame_of(writer, lines[count]));
    return parent;
}
