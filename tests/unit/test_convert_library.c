/* What every converter relies on or must survive: escaping, and running out of memory at any point. */
#include "converter.h"
#include "escape.h"
#include "format_support.h"
#include "io.h"

#include <stdio.h>
#include <unistd.h>

typedef void escaper(struct rt_buffer *out, const char *bytes, size_t size);

#define assert_escapes(escape, bytes, expected) check_escape(escape, bytes, sizeof(bytes) - 1, expected)

static void check_escape(escaper *escape, const char *bytes, size_t size, const char *expected)
{
    struct rt_buffer out = {0};
    escape(&out, bytes, size);
    assert_string_equal(rt_buffer_string(&out), expected);
    rt_buffer_free(&out);
}

static void json_strings(void **state)
{
    (void)state;
    assert_escapes(rt_escape_json, "", "\"\"");
    assert_escapes(rt_escape_json, "<main> caf\xc3\xa9", "\"<main> caf\xc3\xa9\"");
    assert_escapes(rt_escape_json, "\"\\\n\0\x7f", "\"\\\"\\\\\\u000a\\u0000\\u007f\"");
    assert_escapes(rt_escape_json, "\xe2\x80\xa8\xff\xc3", "\"\\u2028\\\\xFF\\\\xC3\"");
    assert_escapes(rt_escape_json, "</script><!--<", "\"\\u003c/script>\\u003c!--<\"");
}

static void xml_text(void **state)
{
    (void)state;
    assert_escapes(rt_escape_xml, "<&\"']]>", "&lt;&amp;&quot;&apos;]]&gt;");
    assert_escapes(rt_escape_xml, "\0\n\xff\xef\xbf\xbf", "\\x00\\x0A\\xFF\\xEF\\xBF\\xBF");
    assert_escapes(rt_escape_xml, "\\x41 \xc3\xa9", "\\x41 \xc3\xa9");
}

static FILE *write_capture(void)
{
    struct rt_buffer bytes = {0};
    struct rt_writer *writer = start_capture(&bytes);
    uint64_t seed = 1;
    for (uint64_t time = 0; time < 600; time += 10) {
        char name[16];
        snprintf(name, sizeof name, "method%d", (int)random_below(&seed, 30));
        uint32_t stack = push_frame(writer, push_frame(writer, 0, "main", 1), name, 2);
        rt_writer_event(writer, EVENT(1, time, FIBER, .fiber = {random_below(&seed, 3)}));
        rt_writer_event(writer, EVENT(1, time + 1, CALL, .call = {named_method(writer, name)}));
        rt_writer_event(writer, EVENT(1, time + 5, GC, .gc = {.duration = 2, .stack = stack}));
        uint32_t text = rt_writer_string(writer, rt_text_of(name));
        rt_writer_event(writer, EVENT(1, time + 6, SPAN_BEGIN, .span_begin = {.id = time, .name = text}));
        if (time >= 20)
            rt_writer_event(writer, EVENT(1, time + 7, SPAN_END, .span_end = {.id = time - 20}));
        rt_writer_event(writer, EVENT(1, time + 8, RAISE, .raise = {text, stack}));
        rt_writer_event(writer,
                        EVENT(1, time + 9, SYSCALL, .syscall = {0, 2, 0, text, text, stack, time % 20 != 0}));
        rt_writer_event(writer, EVENT(1, time + 9, PROBE, .probe = {0, text, text, stack}));
        rt_writer_event(writer,
                        EVENT(1, time + 9, KERNEL_STACK, .kernel_stack = {0, 1, stack, text, text, 1}));
        rt_writer_event(writer, EVENT(1, time + 9, KERNEL_CALL,
                                      .kernel_call = {.result_kind = RT_RESULT_VOID, .place = stack}));
        rt_writer_event(writer, EVENT(1, time + 10, SAMPLE, .sample = {time, 10, stack, RT_STATE_GC, 1}));
    }
    assert_int_equal(rt_writer_finish(writer, 600, "done"), 0);
    rt_writer_free(writer);
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_int_equal(rt_write_all(fileno(file), bytes.bytes, bytes.size), 0);
    rt_buffer_free(&bytes);
    return file;
}

/* Once the first chunk is decoded, only so many more bytes may be allocated. */
static void limit_memory(uint64_t bytes_read, void *context)
{
    (void)bytes_read;
    rt_budget_set(rt_budget_used() + *(size_t *)context);
}

/* The size of the output, or a negative errno. */
static int64_t convert(FILE *capture, FILE *sink, const struct rt_converter *converter,
                       enum rt_profile_kind profile, size_t reading_room, size_t writing_room)
{
    struct rt_input input = {"capture", fileno(capture)};
    struct rt_request request = {
        &input, 1, {profile, .pid = 7, .focus = "m"}, converter->needs, limit_memory, &reading_room};
    struct rt_output output = {.fd = fileno(sink)};
    struct rt_conversion conversion = {.output = &output, .reverse = profile == RT_PROFILE_CPU};
    struct rt_error error;
    size_t used = rt_budget_used();
    assert_int_equal(lseek(input.fd, 0, SEEK_SET) | lseek(output.fd, 0, SEEK_SET), 0);
    int result = rt_analyze(&request, &conversion.analysis, &error);
    rt_budget_set(rt_budget_used() + writing_room);
    if (!result)
        result = converter->write(&conversion);
    if (!result)
        result = rt_output_flush(&output);
    rt_budget_set(SIZE_MAX);
    rt_buffer_free(&output.buffer);
    rt_buffer_free(&conversion.note);
    rt_analysis_free(conversion.analysis);
    assert_int_equal(rt_budget_used(), used);
    return result ? result : (int64_t)output.written;
}

/* With more and more memory, a conversion fails cleanly until it gives the whole output. */
static void starve(FILE *capture, FILE *sink, const struct rt_converter *converter,
                   enum rt_profile_kind profile)
{
    const size_t plenty = 1 << 24;
    int64_t whole = convert(capture, sink, converter, profile, plenty, plenty);
    assert_true(whole > 0);
    for (int is_writing = 0; is_writing < 2; is_writing++) {
        int64_t result = -ENOMEM;
        for (size_t room = 0; result == -ENOMEM && room < plenty; room += 32 + room / 32)
            result = convert(capture, sink, converter, profile, is_writing ? plenty : room,
                             is_writing ? room : plenty);
        assert_int_equal(result, whole);
    }
}

static int count_findings(struct rt_conversion *conversion)
{
    const struct rt_analysis *analysis = conversion->analysis;
    rt_buffer_printf(
        &conversion->output->buffer, "%*s",
        (int)(analysis->spans.count + analysis->pauses.all.pauses + analysis->hits.by_detail.count), "");
    return 0;
}

static void running_out_of_memory_is_an_error_and_leaks_nothing(void **state)
{
    (void)state;
    FILE *capture = write_capture();
    FILE *sink = tmpfile();
    assert_non_null(sink);
    for (const struct rt_converter *const *converter = rt_converters; *converter; converter++) {
        /* Rewriting a capture takes no analysis. */
        if (!(*converter)->write)
            continue;
        starve(capture, sink, *converter, RT_PROFILE_DEFAULT);
        starve(capture, sink, *converter, RT_PROFILE_CPU);
        starve(capture, sink, *converter, RT_PROFILE_RAISE);
        starve(capture, sink, *converter, RT_PROFILE_SPANS);
        starve(capture, sink, *converter, RT_PROFILE_SYSCALLS);
    }
    /* What rt-analyze asks for besides a profile. */
    starve(capture, sink, &(struct rt_converter){.needs.spans = true, .write = count_findings},
           RT_PROFILE_DEFAULT);
    starve(capture, sink, &(struct rt_converter){.needs.pauses = true, .write = count_findings},
           RT_PROFILE_DEFAULT);
    for (enum rt_profile_kind kind = RT_PROFILE_SYSCALLS; kind <= RT_PROFILE_PROBES; kind++)
        starve(capture, sink, &(struct rt_converter){.needs.hits = kind, .write = count_findings},
               RT_PROFILE_DEFAULT);
    fclose(capture);
    fclose(sink);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_strings),
        cmocka_unit_test(xml_text),
        cmocka_unit_test(running_out_of_memory_is_an_error_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
