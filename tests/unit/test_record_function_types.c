/* Globs of kernel functions, what BTF says of them, and the filters. The types are built by hand. */
#include "format_support.h"
#include "kernel/functions/glob.h"
#include "kernel/functions/hazards.h"
#include "kernel/functions/orders.h"
#include "kernel/functions/signature.h"
#include "kernel/functions/types.h"

#include <bpf/btf.h>
#include <linux/perf_event.h>

static bool matches(const char *text, const char *name, const char *module)
{
    struct rt_glob glob;
    assert_int_equal(rt_glob_parse(text, &glob, NULL), 0);
    return rt_glob_matches(&glob, name, module);
}

static void globs_match_names_and_modules(void **state)
{
    (void)state;
    assert_true(matches("*_sys_*at", "__x64_sys_openat", NULL));
    assert_false(matches("*_sys_*at", "__x64_sys_openat2", NULL));
    assert_true(matches("?fs_re?d**", "vfs_read", "nfs"));
    assert_false(matches("vfs_read?", "vfs_read", NULL));
    assert_true(matches("*aab", "aaaab", NULL));
    assert_true(matches("walk", "walk.part.0", NULL));
    assert_true(matches("*.part.?", "walk.part.0", NULL));
    assert_true(matches("[btrfs]", "anything", "btrfs"));
    assert_true(matches("kvm_* [kvm-*]", "kvm_run", "kvm_intel"));
    assert_false(matches("kvm_*[kvm]", "kvm_run", "kvm_intel"));
    assert_false(matches("* [*]", "vfs_read", NULL));
    assert_true(matches("vfs_* [vmlinux]", "vfs_read", NULL));
    assert_false(matches("[kernel]", "vfs_read", "nfs"));
    assert_false(matches(":*", "vfs_read", NULL));
}

static void malformed_globs_are_refused(void **state)
{
    (void)state;
    char endless[2 * RT_GLOB_LIMIT] = "";
    memset(endless, 'a', sizeof endless - 1);
    const char *texts[] = {"", ":", "a,b", "a b", "[", "[]", "a [b", "a [b] c", "a]", "a:b", endless};
    struct rt_glob glob;
    struct rt_error error;
    for (size_t index = 0; index < RT_COUNT(texts); index++) {
        assert_int_equal(rt_glob_parse(texts[index], &glob, &error), -EINVAL);
        assert_contains(error.message, "give NAME");
    }
    assert_int_equal(rt_glob_parse(":fs/btrfs/*.c", &glob, &error), 0);
    assert_string_equal(glob.file, "fs/btrfs/*.c");
}

static void hazards_spare_ordinary_functions(void **state)
{
    (void)state;
    const char *ordinary[] = {"vfs_read", "__x64_sys_bpf", "bpf_check",   "bpf_prog_load",  "map_lookup_elem",
                              "schedule", "kmalloc",       "tcp_sendmsg", "__d_lookup_rcu", "exit_mm"};
    for (size_t index = 0; index < RT_COUNT(ordinary); index++)
        assert_false(rt_function_is_unsafe(ordinary[index]) || rt_function_never_returns(ordinary[index]) ||
                     rt_function_is_fake(ordinary[index]));
    assert_true(rt_function_is_unsafe("__rcu_read_lock") && rt_function_is_unsafe("migrate_enable.part.0"));
    assert_true(rt_function_never_returns("__x64_sys_exit_group"));
    assert_true(rt_function_is_fake("__ftrace_invalid_address___64") && rt_function_is_fake("vfs_read.cold"));
}

static struct {
    struct btf *btf;
    int integer, natural, signed_long, unsigned_long, small, boolean, character;
} types;

static int make_types(void **state)
{
    (void)state;
    struct btf *btf = types.btf = btf__new_empty();
    types.integer = btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
    types.natural = btf__add_int(btf, "unsigned int", 4, 0);
    types.signed_long = btf__add_int(btf, "long", 8, BTF_INT_SIGNED);
    types.unsigned_long = btf__add_int(btf, "unsigned long", 8, 0);
    types.small = btf__add_int(btf, "short", 2, BTF_INT_SIGNED);
    types.boolean = btf__add_int(btf, "_Bool", 1, BTF_INT_BOOL);
    types.character = btf__add_int(btf, "char", 1, 0);
    return 0;
}

static int free_types(void **state)
{
    (void)state;
    btf__free(types.btf);
    return 0;
}

struct parameter {
    const char *name;
    int type;
};

static struct rt_signature declare(const char *name, int result, const struct parameter *parameters,
                                   size_t count)
{
    int prototype = btf__add_func_proto(types.btf, result);
    for (size_t index = 0; index < count; index++)
        btf__add_func_param(types.btf, parameters[index].name, parameters[index].type);
    return rt_signature_read(types.btf, (uint32_t)btf__add_func(types.btf, name, BTF_FUNC_STATIC, prototype));
}

static void results_are_told_apart(void **state)
{
    (void)state;
    /* Above a narrow result, the register holds whatever was there. */
    const uint64_t value = UINT64_C(0x12345678fffffff4);
    const struct {
        const char *name;
        int type;
        enum rt_result_kind kind;
        enum rt_failure_test test;
        uint64_t result;
    } cases[] = {
        {"f", 0, RT_RESULT_VOID, RT_FAILS_VOID, 0},
        {"f", types.integer, RT_RESULT_SIGNED, RT_FAILS_INT, (uint64_t)-12},
        {"strcmp", types.integer, RT_RESULT_SIGNED, RT_FAILS_NEVER, (uint64_t)-12},
        {"__do_sys_rt_sigreturn", types.integer, RT_RESULT_SIGNED, RT_FAILS_NEVER, (uint64_t)-12},
        {"f", types.natural, RT_RESULT_UNSIGNED, RT_FAILS_NEVER, 0xfffffff4},
        {"f", types.small, RT_RESULT_SIGNED, RT_FAILS_NEVER, (uint64_t)-12},
        {"f", types.boolean, RT_RESULT_BOOLEAN, RT_FAILS_NEVER, 1},
        {"f", btf__add_typedef(types.btf, "ssize_t", types.signed_long), RT_RESULT_SIGNED, RT_FAILS_LONG,
         value},
        {"f", btf__add_typedef(types.btf, "ktime_t", types.signed_long), RT_RESULT_SIGNED, RT_FAILS_NEVER,
         value},
        {"f", types.unsigned_long, RT_RESULT_UNSIGNED, RT_FAILS_NEVER, value},
        {"do_mmap", types.unsigned_long, RT_RESULT_UNSIGNED, RT_FAILS_LONG, value},
        {"f", btf__add_ptr(types.btf, 0), RT_RESULT_POINTER, RT_FAILS_POINTER, value},
        {"f", btf__add_struct(types.btf, "uid", 4), RT_RESULT_RAW, RT_FAILS_NEVER, 0xfffffff4},
    };
    for (size_t index = 0; index < RT_COUNT(cases); index++) {
        struct rt_signature signature = declare(cases[index].name, cases[index].type, NULL, 0);
        assert_int_equal(signature.result_kind, cases[index].kind);
        assert_int_equal(signature.plan.failure_test, cases[index].test);
        assert_int_equal(rt_signature_result(&signature, value), cases[index].result);
        assert_int_equal(signature.suits_fentry, cases[index].kind != RT_RESULT_RAW);
    }
    struct rt_signature boolean = declare("f", types.boolean, NULL, 0);
    assert_int_equal(rt_signature_result(&boolean, 0xff00), 0);
    assert_int_equal(rt_signature_read(NULL, 0).plan.failure_test, RT_FAILS_UNTYPED);
}

/* `texts` are NULL, or the three that the kernel read or couldn't. */
static void assert_arguments(const struct rt_signature *signature, const __u64 *words,
                             const char *const *texts, const char *expected)
{
    struct {
        struct rt_function_call call;
        char rest[RT_FUNCTION_WORDS * 8 + RT_FUNCTION_TEXTS * RT_FUNCTION_TEXT_SIZE];
    } record = {0};
    size_t size = signature->plan.word_count * sizeof *words;
    memcpy(record.rest, words, size);
    for (size_t index = 0; texts && index < RT_FUNCTION_TEXTS; index++) {
        record.call.text_sizes[index] = texts[index] ? (__u8)(strlen(texts[index]) + 1) : 0;
        memcpy(record.rest + size, texts[index] ? texts[index] : "", record.call.text_sizes[index]);
        size += record.call.text_sizes[index];
    }
    record.call.size = (__u16)(sizeof record.call + size);
    struct rt_buffer text = {0};
    rt_signature_put_arguments(signature, &record.call, &text);
    assert_string_equal(rt_buffer_string(&text), expected);
    rt_buffer_free(&text);
}

static void numbers_and_structs_are_shown_by_type(void **state)
{
    (void)state;
    struct btf *btf = types.btf;
    int kind = btf__add_enum(btf, "kind", 4);
    btf__add_enum_value(btf, "FIRST", 0);
    btf__add_enum_value(btf, "BELOW", -2);
    int range = btf__add_struct(btf, "range", 16);
    btf__add_field(btf, "start", types.signed_long, 0, 0);
    btf__add_field(btf, "low", types.integer, 64, 3);
    btf__add_field(btf, "is_open", types.boolean, 72, 0);
    const struct parameter parameters[] = {
        {"range", range},
        {"fd", types.integer},
        {"kind", kind},
        {"other", kind},
        {"is_set", types.boolean},
        {"mode", btf__add_typedef(btf, "umode_t", types.natural)},
        {"flags", types.natural},
        {"p", btf__add_ptr(btf, 0)},
        {NULL, 0},
    };
    struct rt_signature signature = declare("f", 0, parameters, RT_COUNT(parameters));
    assert_false(signature.suits_fentry);
    assert_arguments(&signature, (__u64[]){(__u64)-5, 0x107, 0x1ffffff9c, 0xfffffffe, 9, 0x100, 0644, 65, 0},
                     NULL,
                     "range={start=-5, low=-1, is_open=true}, fd=-100, kind=BELOW, other=9, is_set=false, "
                     "mode=0644, flags=0x41, p=NULL, ...");

    signature = declare("f", btf__add_struct(btf, "large", 24), &parameters[1], 1);
    assert_arguments(&signature, (__u64[]){0xffff0000, 7}, NULL, "fd=7");
    rt_signature_forget_arguments(&signature);
    assert_arguments(&signature, (__u64[]){0}, NULL, "");
}

static void only_strings_are_read_as_strings(void **state)
{
    (void)state;
    struct btf *btf = types.btf;
    int string = btf__add_ptr(btf, btf__add_const(btf, types.character));
    int counted = btf__add_struct(btf, "qstr", 16);
    btf__add_field(btf, "hash_len", types.unsigned_long, 0, 0);
    btf__add_field(btf, "name", string, 64, 0);
    int either = btf__add_union(btf, NULL, 16);
    btf__add_field(btf, "d_name", counted, 0, 0);
    int dentry = btf__add_struct(btf, "dentry", 48);
    btf__add_field(btf, NULL, either, 256, 0);
    const struct parameter parameters[] = {
        {"out", btf__add_ptr(btf, types.character)},
        {"data", string},
        {"len", types.natural},
        {"gone", string},
        {"dentry", btf__add_ptr(btf, dentry)},
        {"name", string},
        {"fourth", string},
    };
    struct rt_signature signature = declare("f", 0, parameters, RT_COUNT(parameters));
    assert_int_equal(signature.plan.text_count, RT_FUNCTION_TEXTS);
    assert_memory_equal(signature.plan.texts, ((struct rt_text_plan[]){{3}, {4, 1, 40}, {5}}),
                        sizeof signature.plan.texts);
    assert_arguments(&signature, (__u64[]){1, 2, 3, 4, 5, 6, 7}, (const char *[]){NULL, "", "a\"\033b"},
                     "out=0x1, data=0x2, len=3, gone=0x4, dentry=\"\", name=\"a\\\"\033b\", fourth=0x7");
}

/* As newer kernels have it. */
static void a_file_name_is_found_in_a_struct_without_a_name(void **state)
{
    (void)state;
    struct btf *btf = types.btf;
    int string = btf__add_ptr(btf, btf__add_const(btf, types.character));
    int head = btf__add_struct(btf, "__filename_head", 16);
    btf__add_field(btf, "refcnt", types.integer, 0, 0);
    btf__add_field(btf, "name", string, 64, 0);
    int filename = btf__add_struct(btf, "filename", 32);
    btf__add_field(btf, NULL, head, 128, 0);
    struct rt_signature signature =
        declare("f", 0, &(struct parameter){"name", btf__add_ptr(btf, filename)}, 1);
    assert_int_equal(signature.plan.text_count, 1);
    assert_int_equal(signature.plan.texts[0].offset, 24);
}

/* The masks are those of include/linux/preempt.h, with SOFTIRQ_OFFSET for the soft ones. */
static void the_width_of_the_preempt_count_says_where_interrupts_are_in_it(void **state)
{
    (void)state;
    const uint32_t old = 0x100 | 0xf0000 | 0xf00000;
    const uint32_t new = 0x100 | 0xf000000 | 0xf0000000;
    for (size_t size = 4; size <= 8; size += 4) {
        struct rt_module_types kernel = {btf__new_empty()};
        struct rt_kernel_types all = {.list = &kernel};
        assert_int_equal(rt_kernel_types_interrupt_bits(&all), old);
        btf__add_var(kernel.btf, "__preempt_count", BTF_VAR_GLOBAL_ALLOCATED,
                     btf__add_int(kernel.btf, "count", size, 0));
        assert_int_equal(rt_kernel_types_interrupt_bits(&all), size == 4 ? old : new);
        btf__free(kernel.btf);
    }
}

static void ignoring_an_error_wins(void **state)
{
    (void)state;
    struct rt_kernel_wishes wishes = {.errors = {(const char *[]){"ENOMEM,null", "-eio"}, 2},
                                      .ignored_errors = {(const char *[]){"EIO"}, 1},
                                      .branches = "any_call,cond"};
    struct rt_function_orders orders;
    uint64_t kinds;
    struct rt_error error;
    assert_int_equal(rt_function_orders_read(&wishes, &orders, &kinds, &error), 0);
    for (int failure = 0; failure <= RT_FAILURE_NULL; failure++)
        assert_int_equal(orders.keeps[failure], failure == ENOMEM || failure == RT_FAILURE_NULL);
    assert_int_equal(kinds,
                     PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_COND);
    wishes.branches = "any,";
    assert_int_equal(rt_function_orders_read(&wishes, &orders, &kinds, &error), -EINVAL);
    assert_contains(error.message, "there are any_return, any, ");
    wishes.errors.list[1] = "ENOPE";
    assert_int_equal(rt_function_orders_read(&wishes, &orders, &kinds, &error), -EINVAL);
    assert_contains(error.message, "--errors: 'ENOPE' is no error's name");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_names_and_modules),
        cmocka_unit_test(malformed_globs_are_refused),
        cmocka_unit_test(hazards_spare_ordinary_functions),
        cmocka_unit_test(results_are_told_apart),
        cmocka_unit_test(numbers_and_structs_are_shown_by_type),
        cmocka_unit_test(only_strings_are_read_as_strings),
        cmocka_unit_test(a_file_name_is_found_in_a_struct_without_a_name),
        cmocka_unit_test(the_width_of_the_preempt_count_says_where_interrupts_are_in_it),
        cmocka_unit_test(ignoring_an_error_wins),
    };
    return cmocka_run_group_tests(tests, make_types, free_types);
}
