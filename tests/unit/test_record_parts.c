/* The recorder's small parts, some of them tried on this very process. */
#include "budget.h"
#include "machine/machine.h"
#include "perf_event.h"
#include "roll.h"
#include "sampler/pace.h"
#include "target/module.h"
#include "units.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static int list_processor(void *list, int processor)
{
    rt_buffer_printf(list, "%d ", processor);
    return 0;
}

static void processor_numbers_may_have_gaps(void **state)
{
    (void)state;
    struct rt_buffer list = {0};
    assert_int_equal(rt_each_processor("0-1,4,126-128\n", list_processor, &list), 0);
    assert_string_equal(rt_buffer_string(&list), "0 1 4 126 127 128 ");
    const char *bad[] = {"", "x", "3-1", "0,", "0-99999999"};
    for (size_t index = 0; index < RT_COUNT(bad); index++)
        assert_int_equal(rt_each_processor(bad[index], list_processor, &list), -EINVAL);
    rt_buffer_free(&list);
}

/* A program that repeats at exactly the sampling rate must be seen evenly all through its cycle. */
/* When the timers fire before the next tick. Begins a stretch if one is due. */
static uint64_t next_sample(struct rt_pace *pace, uint64_t now)
{
    if (rt_pace_is_spent(pace)) {
        rt_pace_choose_period(pace);
        rt_pace_start_stretch(pace, now);
    }
    return rt_pace_next_tick(pace) - pace->lateness;
}

static void the_pace_keeps_the_rate_and_sweeps_every_phase(void **state)
{
    (void)state;
    const uint64_t rates[] = {1, 10, 99, 999, 10000};
    for (size_t index = 0; index < RT_COUNT(rates); index++) {
        uint64_t period = RT_SECOND / rates[index];
        struct rt_pace pace;
        rt_pace_open(&pace, period, 42);
        uint64_t samples = 0;
        uint64_t looks = 0;
        uint64_t tenths[10] = {0};
        for (uint64_t now = 0; now < 50000 * period;) {
            assert_in_range(next_sample(&pace, now) - now, RT_MILLISECOND * 8 / 10, 24 * RT_MILLISECOND);
            now = next_sample(&pace, now);
            uint32_t count = rt_pace_take_tick(&pace, rt_pace_next_tick(&pace));
            samples += count;
            looks += count > 0;
            tenths[now % period * 10 / period] += count > 0;
        }
        assert_in_range(samples, 49500, 50500);
        for (int tenth = 0; tenth < 10; tenth++)
            assert_in_range(tenths[tenth] * 1000, 85 * looks, 115 * looks);
    }
}

/* The kernel lets a sleep run over by this much, and ends it at any interrupt of a timer meanwhile. */
static const uint64_t timer_slack = 50 * RT_MICROSECOND;

/* In thousandths, how many of 999 samples a second fall in the first quarter of a cycle that ends in a sleep.
 */
static uint64_t first_quarters_share(uint64_t cycle)
{
    struct rt_pace pace;
    rt_pace_open(&pace, RT_SECOND / 999, cycle);
    uint64_t samples = 0;
    uint64_t early = 0;
    uint64_t woke = 0;
    for (uint64_t now = 0; samples < 20000; samples++) {
        now = next_sample(&pace, now);
        rt_pace_take_tick(&pace, rt_pace_next_tick(&pace));
        woke += (now - woke) / cycle * cycle;
        if (now - woke >= cycle - timer_slack)
            woke = now;
        else
            early += now - woke < cycle / 4;
    }
    return 1000 * early / samples;
}

static void a_program_that_sleeps_does_not_stay_in_step_with_the_pace(void **state)
{
    (void)state;
    for (uint64_t cycle = 1700; cycle < 2400; cycle += 10)
        assert_in_range(first_quarters_share(cycle * RT_MICROSECOND), 235, 265);
}

/* On a crowded processor, that is when a thread that has woken gets to run. */
static void work_that_begins_at_a_tick_is_sampled_like_any_other(void **state)
{
    (void)state;
    const uint64_t period = RT_SECOND / 999;
    struct rt_pace pace;
    rt_pace_open(&pace, period, 42);
    uint64_t hits = 0;
    uint64_t now = 0;
    for (int tick = 0; tick < 10000; tick++) {
        hits += next_sample(&pace, now) - now < period / 2;
        now = rt_pace_next_tick(&pace);
        rt_pace_take_tick(&pace, now);
    }
    assert_in_range(hits, 4600, 5400);
}

static void a_range_that_fails_does_not_stop_the_others(void **state)
{
    (void)state;
    uint64_t source[600];
    uint64_t copy[600] = {0};
    struct rt_read reads[600];
    for (size_t index = 0; index < RT_COUNT(reads); index++) {
        source[index] = index + 1;
        reads[index] =
            (struct rt_read){index % 255 ? (uintptr_t)&source[index] : 8, sizeof *copy, &copy[index]};
    }
    assert_false(rt_memory_read_many(getpid(), reads, RT_COUNT(reads)));
    for (size_t index = 0; index < RT_COUNT(reads); index++) {
        assert_int_equal(reads[index].is_done, index % 255 != 0);
        assert_int_equal(copy[index], index % 255 ? index + 1 : 0);
    }
}

static int check_zstd(void *context, struct rt_module *module)
{
    (void)context;
    if (!strstr(module->path, "/libzstd.so"))
        return 0;
    assert_true(rt_module_load(module));
    assert_int_equal(rt_module_symbol(module, "ZSTD_versionNumber"),
                     (uintptr_t)dlsym(RTLD_DEFAULT, "ZSTD_versionNumber"));
    assert_int_equal(rt_module_symbol(module, "no_such_symbol"), 0);
    /* It only imports this one. */
    assert_int_equal(rt_module_symbol(module, "malloc"), 0);
    return 1;
}

static void symbols_are_where_the_dynamic_linker_put_them(void **state)
{
    (void)state;
    void *library = dlopen("libzstd.so.1", RTLD_NOW | RTLD_GLOBAL);
    assert_non_null(library);
    struct rt_handle self;
    assert_int_equal(rt_handle_open(&self, getpid(), NULL), 0);
    assert_int_equal(rt_module_each(&self, check_zstd, NULL), 1);
    rt_handle_close(&self);
}

/* Assembled by the compiler, in the shapes that Ruby's rb_during_gc and rb_gc_count take. */
uint64_t *getter_root;
void flag_getter(void);
void count_getter(void);
void writing_function(void);
void endless_function(void);
__asm__(".text\n"
        "flag_getter: endbr64; lea getter_root(%rip), %rax; mov (%rax), %rax; test %rax, %rax; je 1f\n"
        "  mov 0x200(%rax), %r8; movzbl 0x14(%r8), %eax; shr $5, %al; and $1, %eax; 1: ret\n"
        "count_getter: push %rbp; mov %rsp, %rbp; sub $8, %rsp; call 2f; mov 8(%rax), %rax; add $8, %rsp; "
        "pop %rbp; ret\n"
        "2: mov getter_root(%rip), %rax; mov 0x200(%rax), %rax; ret\n"
        "writing_function: mov %rax, getter_root(%rip); ret\n"
        "endless_function: jmp endless_function\n"
        ".fill 16, 1, 0x90\n");

static void getters_are_followed_without_being_run(void **state)
{
    (void)state;
    static uint64_t inner[4] = {0, 77};
    static uint64_t outer[65];
    outer[64] = (uintptr_t)inner;
    getter_root = outer;
    struct rt_getter getter;
    assert_true(rt_machine_follow_getter(getpid(), (uintptr_t)flag_getter, &getter));
    assert_int_equal(getter.load_count, 3);
    assert_int_equal(getter.loads[0].value, (uintptr_t)outer);
    assert_int_equal(getter.loads[2].address, (uintptr_t)inner + 0x14);
    assert_int_equal(getter.shift, 5);

    assert_true(rt_machine_follow_getter(getpid(), (uintptr_t)count_getter, &getter));
    assert_int_equal(getter.loads[getter.load_count - 1].value, 77);

    assert_false(rt_machine_follow_getter(getpid(), (uintptr_t)writing_function, &getter));
    assert_false(rt_machine_follow_getter(getpid(), (uintptr_t)endless_function, &getter));
    assert_false(rt_machine_follow_getter(getpid(), 0, &getter));
}

static void the_tid_is_where_the_c_library_keeps_it(void **state)
{
    (void)state;
    pid_t tid = 0;
    assert_true(rt_memory_read(getpid(), (uintptr_t)pthread_self() + rt_machine_tid_offsets(false)[0], &tid,
                               sizeof tid));
    assert_int_equal(tid, gettid());
}

static void a_guess_at_its_start_does_not_make_a_new_thread_two(void **state)
{
    (void)state;
    const uint64_t tracing_began = 20 * RT_MILLISECOND;
    struct rt_roll roll = {&(struct rt_journal){0}};
    struct rt_roll_entry *old = rt_roll_claim(&roll, 0x1000, RT_HELD_BY_SAMPLER, 19 * RT_MILLISECOND);
    struct rt_roll_entry *young = rt_roll_claim(&roll, 0x2000, RT_HELD_BY_SAMPLER, 23 * RT_MILLISECOND);
    young->start = 18 * RT_MILLISECOND;
    assert_ptr_equal(rt_roll_claim_new(&roll, 0x2000, 22 * RT_MILLISECOND, tracing_began), young);
    assert_ptr_not_equal(rt_roll_claim_new(&roll, 0x1000, 22 * RT_MILLISECOND, tracing_began), old);
    rt_roll_settle(&roll, true);
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

/* A child with two threads, whose main one exits when `go` is closed. */
static pid_t fork_two_threads(int *go)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (!child) {
        pthread_t thread;
        char byte;
        close(ends[1]);
        if (pthread_create(&thread, NULL, wait_for_ever, NULL) || read(ends[0], &byte, 1))
            _exit(1);
        syscall(SYS_exit, 0);
    }
    close(ends[0]);
    *go = ends[1];
    return child;
}

static void a_process_is_described_though_its_main_thread_has_just_exited(void **state)
{
    (void)state;
    int go;
    pid_t child = fork_two_threads(&go);
    struct rt_handle handle;
    assert_int_equal(rt_handle_open(&handle, child, NULL), 0);
    uint64_t top = rt_handle_stack_top(&handle);
    close(go);
    for (struct rt_status status = {0}; status.state != 'Z'; usleep(1000))
        assert_int_equal(rt_procfs_status(handle.directory, "status", &status), 0);

    struct rt_buffer command = {0};
    rt_handle_command(&handle, &command);
    uint64_t top_now = rt_handle_stack_top(&handle);
    int root = rt_root_open(&handle);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_non_null(strstr(rt_buffer_string(&command), "test_record_parts"));
    assert_int_not_equal(top, 0);
    assert_int_equal(top_now, top);
    assert_int_equal(close(root), 0);
    rt_buffer_free(&command);
    rt_handle_close(&handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processor_numbers_may_have_gaps),
        cmocka_unit_test(the_pace_keeps_the_rate_and_sweeps_every_phase),
        cmocka_unit_test(a_program_that_sleeps_does_not_stay_in_step_with_the_pace),
        cmocka_unit_test(work_that_begins_at_a_tick_is_sampled_like_any_other),
        cmocka_unit_test(a_range_that_fails_does_not_stop_the_others),
        cmocka_unit_test(symbols_are_where_the_dynamic_linker_put_them),
        cmocka_unit_test(getters_are_followed_without_being_run),
        cmocka_unit_test(the_tid_is_where_the_c_library_keeps_it),
        cmocka_unit_test(a_guess_at_its_start_does_not_make_a_new_thread_two),
        cmocka_unit_test(a_process_is_described_though_its_main_thread_has_just_exited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
