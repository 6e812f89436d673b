/* Reads a capture with librtrace, and prints the functions that were running in most of its processor time.
 *
 *   cc samples/hottest.c -o hottest $(pkg-config --cflags --libs rtrace)
 *   ./hottest samples/shop.rtf
 *
 * Before `make install`, set PKG_CONFIG_PATH=build/lib/pkgconfig.
 */
#include <rtrace/reader.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SHOWN = 10,
    NAME_SIZE = 256,
};

struct function {
    char name[NAME_SIZE];
    uint64_t nanoseconds;
};

struct tally {
    struct function *functions;
    size_t count;
};

/* By name, since ids start afresh with each epoch, and the reader's text lasts only until its next event. */
static int add(struct tally *tally, const char *name, uint64_t nanoseconds)
{
    size_t index = 0;
    while (index < tally->count && strncmp(tally->functions[index].name, name, NAME_SIZE - 1) != 0)
        index++;
    if (index == tally->count) {
        struct function *more = realloc(tally->functions, (index + 1) * sizeof *more);
        if (!more)
            return -ENOMEM;
        more[index].nanoseconds = 0;
        snprintf(more[index].name, NAME_SIZE, "%s", name);
        *tally = (struct tally){more, index + 1};
    }
    tally->functions[index].nanoseconds += nanoseconds;
    return 0;
}

static const char *running_in(const struct rt_reader *reader, const struct rt_event *event)
{
    if (event->sample.state == RT_STATE_GC)
        return "[gc]";
    if (!event->sample.stack)
        return "[unknown]";
    struct rt_stack stack = rt_reader_stack(reader, event->sample.stack);
    return rt_reader_method(reader, rt_reader_frame(reader, stack.frame).method).name.bytes;
}

static int read_samples(struct rt_reader *reader, struct tally *tally, struct rt_error *error)
{
    struct rt_event event;
    int result;
    while ((result = rt_reader_next(reader, &event, error)) > 0) {
        if (event.kind == RT_EVENT_DAMAGE)
            fprintf(stderr, "warning: %s\n", event.damage->description);
        if (event.kind != RT_EVENT_SAMPLE ||
            (event.sample.state != RT_STATE_CPU && event.sample.state != RT_STATE_GC))
            continue;
        if (add(tally, running_in(reader, &event), event.sample.weight)) {
            snprintf(error->message, sizeof error->message, "out of memory");
            return -ENOMEM;
        }
    }
    return result;
}

static int largest_first(const void *left, const void *right)
{
    const struct function *first = left;
    const struct function *second = right;
    return (first->nanoseconds < second->nanoseconds) - (first->nanoseconds > second->nanoseconds);
}

static void print(const struct tally *tally)
{
    if (tally->count)
        qsort(tally->functions, tally->count, sizeof *tally->functions, largest_first);
    for (size_t index = 0; index < tally->count && index < SHOWN; index++) {
        printf("%12" PRIu64 " ns  ", tally->functions[index].nanoseconds);
        /* A name may hold any bytes. */
        for (const char *at = tally->functions[index].name; *at; at++)
            putchar(iscntrl((unsigned char)*at) ? '?' : *at);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: hottest CAPTURE\n");
        return 2;
    }
    int fd = open(argv[1], O_RDONLY);
    if (fd < 0) {
        perror(argv[1]);
        return 2;
    }
    struct rt_reader *reader = NULL;
    struct rt_error error;
    struct tally tally = {0};
    int result = rt_reader_new(fd, &reader, &error);
    if (!result)
        result = read_samples(reader, &tally, &error);
    if (result)
        fprintf(stderr, "%s: %s\n", argv[1], error.message);
    else
        print(&tally);
    free(tally.functions);
    rt_reader_free(reader);
    close(fd);
    return result ? 2 : 0;
}
