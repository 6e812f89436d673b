#include "converter.h"

#include "simplify.h"

#include <string.h>

const struct rt_converter rt_rtf_converter = {
    .name = "rtf",
    .suffix = ".rtf",
    .description = "a capture again: cut, merged, repaired or redacted; needs -o",
    .is_binary = true,
};

const struct rt_converter *const rt_converters[] = {
    &rt_flamegraph_converter, &rt_folded_converter,
    &rt_pprof_converter,      &rt_chrome_converter,
    &rt_speedscope_converter, &rt_html_converter,
    &rt_perfetto_converter,   &rt_jsonl_converter,
    &rt_rtf_converter,        NULL,
};

const struct rt_converter *rt_converter_named(const char *name)
{
    const struct rt_converter *const *converter = rt_converters;
    while (*converter && strcmp(name, (*converter)->name) != 0)
        converter++;
    return *converter;
}

const struct rt_converter *rt_converter_for_path(const char *path)
{
    size_t size = strlen(path);
    for (const struct rt_converter *const *converter = rt_converters; *converter; converter++) {
        size_t suffix_size = strlen((*converter)->suffix);
        if (size >= suffix_size && strcmp(path + size - suffix_size, (*converter)->suffix) == 0)
            return *converter;
    }
    return NULL;
}

struct rt_text rt_conversion_title(const struct rt_conversion *conversion)
{
    const struct rt_summary *summary = &conversion->analysis->summary;
    if (conversion->title)
        return rt_text_of(conversion->title);
    /* A server's workers may be heard of before their parent. */
    const struct rt_process_summary *named = NULL;
    for (size_t index = 0; index < summary->thread_count; index++) {
        const struct rt_process_summary *process = &summary->processes[summary->threads[index].process];
        bool is_parent = named && named->run == process->run && named->parent_pid == process->pid;
        if (summary->threads[index].selected && process->command && (!named || is_parent))
            named = process;
    }
    return named ? rt_names_text(&conversion->analysis->names, named->command) : rt_text_of("rtrace");
}

int rt_conversion_limit_depth(struct rt_conversion *conversion)
{
    size_t shortened = 0;
    int result = conversion->full ? 0 : rt_simplify_depth(conversion->analysis, &shortened);
    if (shortened)
        rt_buffer_printf(&conversion->note, "merged the middle of %s stacks that are more than %s deep",
                         rt_format_count(shortened).text, rt_format_count(RT_USUAL_DEPTH).text);
    return result;
}
