/* prolong samples|calls CAPTURE MEGABYTES > LONG
 *
 * Makes one long run out of a short recording, through the writer with the recorder's settings.
 *   samples  eight busy threads at 99 Hz, each sample drawn at random from the recording's first epoch
 *   calls    the recording's calls and returns, over and over at their own pace */
#include "budget.h"
#include "rtf/translator.h"
#include "units.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    THREADS = 8,
    PERIOD = 10101010,
};

static struct rt_translator translator;
static struct rt_writer *writer;
static struct rt_error error;
static uint64_t flushed_at;

static void check(bool is_well)
{
    if (is_well)
        return;
    fprintf(stderr, "prolong: %s\n", error.message[0] ? error.message : "see the usage in prolong.c");
    exit(1);
}

static struct rt_reader *open_reader(int fd)
{
    struct rt_reader *reader;
    check(lseek(fd, 0, SEEK_SET) == 0 && rt_reader_new(fd, &reader, &error) == 0);
    translator.reader = reader;
    return reader;
}

static void start(const struct rt_run *run, uint32_t threads)
{
    struct rt_run own = *run;
    own.sample_period = PERIOD;
    check(rt_writer_new(&(struct rt_writer_options){sizeof(struct rt_writer_options), STDOUT_FILENO}, &own,
                        &writer, &error) == 0);
    translator.writer = writer;
    uint32_t process = rt_writer_process(writer, &(struct rt_process){0, 100, .command = rt_text_of("ruby")});
    for (uint32_t tid = 100; tid < 100 + threads; tid++)
        rt_writer_thread(writer, &(struct rt_thread){0, process, tid, tid});
}

static void flush_if_due(uint64_t time)
{
    if (time < flushed_at + RT_SECOND && !rt_writer_is_full(writer))
        return;
    uint32_t epoch = rt_writer_epoch(writer);
    rt_writer_flush(writer, flushed_at = time);
    check(rt_writer_error(writer, &error) == 0);
    if (rt_writer_epoch(writer) != epoch)
        rt_translator_forget(&translator);
}

static uint64_t next_random(void)
{
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 33;
}

static void prolong_samples(int fd, uint64_t size)
{
    struct rt_reader *reader = open_reader(fd);
    uint32_t *stacks = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (struct rt_event event; rt_reader_next(reader, &event, &error) > 0;) {
        check(event.kind != RT_EVENT_RUN || !writer);
        if (event.kind == RT_EVENT_RUN)
            start(event.run, THREADS);
        if (event.kind == RT_EVENT_SAMPLE && !RT_RESERVE(stacks, capacity, count + 1))
            stacks[count++] = event.sample.stack;
    }
    check(count && stacks);
    for (uint64_t begin = 0; rt_writer_bytes_written(writer) < size; begin += RT_SECOND) {
        for (uint32_t thread = 1; thread <= THREADS; thread++) {
            /* As the recorder does, a second's CPU time is shared evenly, and the ticks are never regular. */
            uint64_t weight = RT_SECOND / 99 - next_random() % 10000;
            for (uint64_t at = begin; at + weight <= begin + RT_SECOND; at += weight) {
                struct rt_event event = {
                    RT_EVENT_SAMPLE, thread, at + next_random() % weight,
                    .sample = {at, weight, stacks[next_random() % count], RT_STATE_CPU, 1}};
                rt_translate_event(&translator, &event);
                rt_writer_event(writer, &event);
            }
        }
        flush_if_due(begin + RT_SECOND);
    }
    rt_free(stacks);
    rt_reader_free(reader);
}

/* Returns the time at which it ended. */
static uint64_t repeat_calls(int fd, uint64_t begin, uint64_t size)
{
    struct rt_reader *reader = open_reader(fd);
    struct rt_call calls[512];
    uint64_t time = begin;
    for (struct rt_event event;
         (!writer || rt_writer_bytes_written(writer) < size) && rt_reader_next(reader, &event, &error) > 0;) {
        if (event.kind == RT_EVENT_RUN && !writer)
            start(event.run, 1);
        if (event.kind == RT_EVENT_RUN)
            rt_translator_forget(&translator);
        if (event.kind != RT_EVENT_CALL && event.kind != RT_EVENT_RETURN)
            continue;
        calls[0] = (struct rt_call){event.time, event.call.method};
        size_t count = 1 + rt_reader_calls(reader, calls + 1, RT_COUNT(calls) - 1);
        for (struct rt_call *call = calls; call < calls + count; call++) {
            time = call->time += begin;
            call->method = call->method ? rt_translate_method(&translator, call->method) : 0;
        }
        rt_writer_calls(writer, 1, calls, count);
        flush_if_due(time);
    }
    check(time > begin);
    rt_writer_event(writer, &(struct rt_event){RT_EVENT_CALL_STACK, 1, time});
    rt_reader_free(reader);
    return time;
}

int main(int argc, char **argv)
{
    check(argc == 4);
    int fd = open(argv[2], O_RDONLY | O_CLOEXEC);
    uint64_t size = strtoull(argv[3], NULL, 10) * 1000000;
    if (strcmp(argv[1], "samples") == 0)
        prolong_samples(fd, size);
    for (uint64_t time = 0; !writer || rt_writer_bytes_written(writer) < size;)
        time = repeat_calls(fd, time, size);
    rt_writer_finish(writer, flushed_at, "duration");
    check(rt_writer_error(writer, &error) == 0);
    rt_writer_free(writer);
    rt_translator_free(&translator);
    return 0;
}
