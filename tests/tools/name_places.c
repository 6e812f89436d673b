/* name_places ROOT VMLINUX CAPTURE WORD...
 * Opens the places of the kernel that the folder ROOT describes; VMLINUX may be empty. The words `symbols`
 * and `source:GLOB` list functions. The words `exact:ADDRESS`, `return:ADDRESS` and `function:ADDRESS`, and
 * after them `branch:FROM:TO`, are the parts of a kernel stack. That goes into the capture in each of two
 * epochs, and is printed as the recorder would. */
#include "budget.h"
#include "kernel/places/places.h"

#include <fcntl.h>
#include <inttypes.h>
#include <rtrace/kernel_group.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct rt_places *places;
static struct rt_writer *writer;
static struct rt_error error;
static struct rt_event events[4096];

static void check(int result)
{
    if (!result)
        return;
    fprintf(stderr, "%s\n", error.message);
    rt_writer_free(writer);
    rt_places_close(places);
    exit(2);
}

static const char *after(const char *word, const char *prefix)
{
    return strncmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

static int print_symbol(const struct rt_kernel_symbol *symbol, void *context)
{
    (void)context;
    printf("%" PRIx64 " %s %s\n", symbol->address, symbol->name, symbol->module);
    return 0;
}

static bool read_part(const char *word, struct rt_event *event)
{
    static const char *const kinds[] = {"exact:", "return:", "function:"};
    char *rest;
    if (after(word, "branch:")) {
        struct rt_place from =
            rt_places_name(places, writer, strtoull(after(word, "branch:"), &rest, 16), RT_ADDRESS_EXACT);
        struct rt_place to =
            rt_places_name(places, writer, strtoull(rest + (*rest == ':'), NULL, 16), RT_ADDRESS_EXACT);
        *event = (struct rt_event){RT_EVENT_BRANCH, .branch = {from.stack, from.offset, to.stack, to.offset}};
        events->kernel_stack.branches++;
        return true;
    }
    for (enum rt_address_kind kind = RT_ADDRESS_EXACT; kind <= RT_ADDRESS_FUNCTION; kind++) {
        if (!after(word, kinds[kind]))
            continue;
        struct rt_place place =
            rt_places_name(places, writer, strtoull(after(word, kinds[kind]), NULL, 16), kind);
        *event = (struct rt_event){RT_EVENT_KERNEL_CALL,
                                   .kernel_call = {.place = place.stack, .offset = place.offset}};
        events->kernel_stack.frames++;
        return true;
    }
    return false;
}

static void write_stack(char **words, uint64_t time)
{
    size_t count = 1;
    *events = (struct rt_event){RT_EVENT_KERNEL_STACK, .kernel_stack.duration = 1000};
    for (; *words && count < RT_COUNT(events); words++)
        count += read_part(*words, &events[count]);
    if (count == 1)
        return;
    for (size_t index = 0; index < count; index++) {
        events[index].thread = 1;
        events[index].time = time;
        rt_writer_event(writer, &events[index]);
    }
    struct rt_buffer text = {0};
    rt_writer_print_kernel_stack(writer, events, count, 7, 8, &text);
    fputs(rt_buffer_string(&text), stdout);
    rt_buffer_free(&text);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    check(rt_places_open(&places, &(struct rt_places_options){*argv[2] ? argv[2] : NULL, argv[1]}, &error));
    if (rt_places_warning(places))
        fprintf(stderr, "warning: %s\n", rt_places_warning(places));
    for (char **word = argv + 4; *word; word++) {
        if (strcmp(*word, "symbols") == 0)
            rt_places_each_symbol(places, print_symbol, NULL);
        else if (after(*word, "source:"))
            check(rt_places_each_in_source(places, after(*word, "source:"), print_symbol, NULL, &error));
    }
    struct rt_writer_options options = {sizeof options, open(argv[3], O_WRONLY | O_CREAT | O_TRUNC, 0600)};
    check(rt_writer_new(&options, &(struct rt_run){UINT64_C(1700000000000000000)}, &writer, &error));
    rt_writer_thread(writer,
                     &(struct rt_thread){0, rt_writer_process(writer, &(struct rt_process){.pid = 7}), 8});
    /* The writer rounds this time down into the microsecond before. */
    write_stack(argv + 4, 5001);
    rt_writer_end_epoch(writer, 6000);
    rt_writer_stack(
        writer, 0,
        rt_writer_frame(writer, rt_writer_method(writer, &(struct rt_method){rt_text_of("shift")}), 0));
    write_stack(argv + 4, 8000);
    rt_writer_finish(writer, 9000, "done");
    check(rt_writer_error(writer, &error));
    rt_writer_free(writer);
    rt_places_close(places);
    return 0;
}
