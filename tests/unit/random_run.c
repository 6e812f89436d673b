#include "random_run.h"

#include "format_support.h"

#include <stdio.h>

enum {
    THREADS = 4
};

struct actor {
    uint32_t key; /* 0 until it starts */
    uint32_t process;
    unsigned resting; /* chunks */
    uint64_t sample_end;
};

struct author {
    struct rt_writer *writer;
    uint64_t seed;
    bool samples;
    bool traces;
    bool loses;
    bool has_syscalls;
    uint32_t process;
    struct actor actors[THREADS];
};

static uint32_t pick(struct author *author, uint64_t bound)
{
    return (uint32_t)random_below(&author->seed, bound);
}

/* Later times bring new ones. */
static uint32_t some_string(struct author *author, const char *prefix, uint64_t time)
{
    char name[64];
    snprintf(name, sizeof name, "%s%u", prefix, pick(author, 3 + time / RANDOM_RUN_CHUNK_TIME / 4));
    return rt_writer_string(author->writer, rt_text_of(name));
}

static uint32_t some_method(struct author *author, uint64_t time)
{
    char name[64];
    uint32_t number = pick(author, 5 + time / RANDOM_RUN_CHUNK_TIME / 4);
    snprintf(name, sizeof name, "m%u", number);
    struct rt_method method = {rt_text_of(name), rt_text_of(number % 2 ? "/home/app/a.rb" : "b.rb"),
                               (int32_t)number};
    if (number % 5 == 4)
        method = (struct rt_method){rt_text_of(name), .kind = RT_METHOD_C};
    return rt_writer_method(author->writer, &method);
}

static uint32_t some_stack(struct author *author, uint64_t time)
{
    uint32_t stack = 0;
    for (uint32_t depth = pick(author, 4); depth; depth--) {
        uint32_t method = some_method(author, time);
        stack = rt_writer_stack(author->writer, stack,
                                rt_writer_frame(author->writer, method, (int32_t)pick(author, 3)));
    }
    return stack;
}

static void emit(struct author *author, const struct rt_event *event)
{
    assert_int_equal(rt_writer_event(author->writer, event), 0);
}

static void act(struct author *author, const struct actor *actor, uint64_t time, uint64_t since)
{
    uint32_t key = actor->key;
    uint32_t choice = pick(author, 100);
    uint32_t stack = choice < 12 ? some_stack(author, time) : 0;
    uint32_t string = choice < 14 ? some_string(author, "Text", time) : 0;
    uint32_t number = pick(author, 4);
    if (choice < 3)
        emit(author, EVENT(key, time, GC, .gc = {time - since, .reason = string, .stack = stack}));
    else if (choice < 7)
        emit(author, EVENT(key, time, ALLOC, .alloc = {1 + number, string, stack}));
    else if (choice < 10 && author->has_syscalls)
        emit(author,
             EVENT(key, time, SYSCALL, .syscall = {number ? 0 : time / 8, .name = string, .stack = stack}));
    else if (choice < 11)
        emit(author, EVENT(key, time, RAISE, .raise = {string, stack}));
    else if (choice < 12 && author->loses && !number)
        emit(author, EVENT(key, time, LOST, .lost = {2, string}));
    else if (choice < 12 && author->traces)
        emit(author, EVENT(key, time, CALL_STACK, .call_stack = {number % 2, stack}));
    else if (choice < 14)
        emit(author, EVENT(key, time, LOG, .log = {string}));
    else if (choice < 20)
        emit(author, EVENT(key, time, THREAD_STATE, .state = {number, .unknown = choice == 14}));
    else if (choice < 24 && author->traces)
        emit(author, EVENT(key, time, FIBER, .fiber = {number % 2}));
    else if (choice < 60 && author->traces)
        emit(author, EVENT(key, time, CALL, .call = {some_method(author, time)}));
    else if (author->traces)
        emit(author, EVENT(key, time, RETURN));
}

static void name_thread(struct author *author, struct actor *actor)
{
    static const char *const names[] = {"main", "worker", "reaper"};
    uint32_t tid = 100 + (uint32_t)(actor - author->actors);
    actor->key = rt_writer_thread(author->writer, &(struct rt_thread){actor->key, actor->process, tid, tid,
                                                                      rt_text_of(names[pick(author, 3)])});
}

static void start_thread(struct author *author, struct actor *actor, uint64_t time)
{
    *actor = (struct actor){.process = author->process, .sample_end = time};
    if (!pick(author, 3))
        actor->process =
            rt_writer_process(author->writer, &(struct rt_process){0, 200, .command = rt_text_of("child")});
    name_thread(author, actor);
    emit(author, EVENT(actor->key, time, THREAD_START));
}

/* A child may die without a word from its thread. */
static void end_thread(struct author *author, struct actor *actor, uint64_t time)
{
    if (actor->process == author->process || pick(author, 2))
        emit(author, EVENT(actor->key, time, THREAD_EXIT));
    if (actor->process != author->process) {
        if (pick(author, 2))
            emit(author, EVENT(0, time, RETAINED,
                               .retained = {3, 0, some_stack(author, time), actor->process, actor->key}));
        emit(author, EVENT(0, time, PROCESS_EXIT, .process_exit = {actor->process, RT_EXIT_CODE, 7}));
    }
    actor->key = 0;
}

static void play_chunk(struct author *author, struct actor *actor, uint64_t begin, unsigned most_events)
{
    uint64_t end = begin + RANDOM_RUN_CHUNK_TIME;
    if (!actor->key)
        start_thread(author, actor, begin);
    else if (!pick(author, 20))
        name_thread(author, actor);
    uint64_t time = begin;
    for (unsigned count = actor->resting ? 0 : pick(author, most_events); count; count--) {
        uint64_t since = time;
        time += pick(author, RANDOM_RUN_CHUNK_TIME / most_events);
        act(author, actor, time, since);
    }
    actor->resting = actor->resting ? actor->resting - 1 : pick(author, 8) ? 0 : pick(author, 20);
    for (uint64_t weight; author->samples && actor->sample_end + (weight = 1 + pick(author, 4000)) < end;) {
        uint32_t stack = some_stack(author, begin);
        emit(author, EVENT(actor->key, actor->sample_end + weight, SAMPLE,
                           .sample = {actor->sample_end, weight, stack, pick(author, RT_STATE_COUNT), 2}));
        actor->sample_end += weight;
    }
    if (!pick(author, 40))
        end_thread(author, actor, end);
}

void append_random_run(struct rt_buffer *file, struct random_run run)
{
    struct author author = {.seed = run.seed,
                            .samples = run.seed % 4 != 3,
                            .traces = run.seed % 2,
                            .loses = run.seed % 3 == 0,
                            .has_syscalls = run.seed % 7 < 3};
    struct rt_writer_options options = {sizeof options,
                                        .write = append_to_buffer,
                                        .context = file,
                                        .id = {1, (uint8_t)run.seed},
                                        .time_unit = 1,
                                        .epoch_duration = (1 + run.seed / 4 % 4) * RANDOM_RUN_CHUNK_TIME,
                                        .synopsis_from = run.has_synopses ? 1 : UINT64_MAX};
    struct rt_meta pair = {RT_META_USER, rt_text_of("branch"), rt_text_of("main")};
    assert_int_equal(rt_writer_new(&options, &(struct rt_run){1, 1, 0, author.samples ? 2000 : 0, &pair, 1},
                                   &author.writer, NULL),
                     0);
    author.process =
        rt_writer_process(author.writer, &(struct rt_process){0, 100, .command = rt_text_of("app")});
    uint64_t time = 0;
    for (unsigned chunk = 0; chunk < run.chunks; chunk++) {
        for (size_t index = 0; index < THREADS; index++)
            play_chunk(&author, &author.actors[index], time, run.most_events);
        time += RANDOM_RUN_CHUNK_TIME;
        if (!pick(&author, 8))
            emit(&author, EVENT(0, time, LOST, .lost = {5, some_string(&author, "reason", time)}));
        if (!pick(&author, 8))
            emit(&author, EVENT(0, time, NOTICE, .notice = {some_string(&author, "notice", time)}));
        some_string(&author, "orphan", time);
        if (run.seed % 5 == 0 && chunk % 20 == 19) {
            rt_writer_finish(author.writer, time, "rotate");
            rt_writer_next_piece(author.writer);
        } else {
            rt_writer_flush(author.writer, time);
        }
    }
    assert_int_equal(rt_writer_finish(author.writer, time, "done"), 0);
    rt_writer_free(author.writer);
}
