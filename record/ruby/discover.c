#include "ruby/discover.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "machine/machine.h"
#include "ruby/layout_dwarf.h"
#include "ruby/objects.h"
#include "ruby/verify.h"
#include "target/task.h"

#include <stdio.h>
#include <sys/stat.h>

enum {
    CANDIDATE_LIMIT = 8,
    PAGE = 4096
};

struct search {
    const struct rt_handle *process;
    const struct rt_layout *given;
    struct rt_module module; /* the interpreter */
    bool is_found;
    bool is_musl;
    bool is_foreign; /* built for another processor */
    struct rt_getter during_gc;
    struct rt_getter gc_count;
    uint64_t *data;
    size_t data_count;
};

static int consider_module(void *context, struct rt_module *module)
{
    struct search *search = context;
    const char *name = strrchr(module->path, '/') + 1;
    bool is_named_ruby = strstr(name, "ruby");
    search->is_musl |= strstr(name, "ld-musl") || strstr(name, "libc.musl");
    if (search->is_found || !(is_named_ruby || module->is_program) || !rt_module_load(module))
        return 0;
    if (!rt_machine_matches(module->machine)) {
        search->is_foreign = true;
    } else if (rt_module_symbol(module, "ruby_init")) {
        search->module = *module;
        search->is_found = true;
    } else if (is_named_ruby && module->is_program) {
        search->module = *module;
    }
    return 0;
}

static void find_interpreter(struct search *search)
{
    rt_module_each(search->process, consider_module, search);
    if (search->is_found || !search->module.is_program)
        return;
    /* A Ruby that is linked statically, and loads no extensions, need export nothing. */
    rt_module_read_all_symbols(&search->module, search->process);
    search->is_found = rt_module_symbol(&search->module, "ruby_init");
    if (!search->is_found)
        rt_module_free(&search->module);
}

static bool read_text(const struct search *search, const char *symbol, char *into, size_t size)
{
    uint64_t address = rt_module_symbol(&search->module, symbol);
    if (address && rt_memory_string(search->module.pid, address, into, size))
        return true;
    *into = '\0';
    return false;
}

static void follow_getter(const struct search *search, const char *symbol, struct rt_getter *getter)
{
    uint64_t function = rt_module_symbol(&search->module, symbol);
    if (!function || !rt_machine_follow_getter(search->module.pid, function, getter))
        *getter = (struct rt_getter){0};
}

/* From 3.3 on the VM's address isn't exported, but rb_during_gc reads it. */
static bool find_vm(struct search *search, struct rt_ruby *ruby)
{
    ruby->vm = rt_memory_word(ruby->pid, rt_module_symbol(&search->module, "ruby_current_vm_ptr"));
    for (unsigned index = 0; !rt_verify_is_vm(ruby, ruby->vm); index++) {
        if (index >= search->during_gc.load_count)
            return false;
        ruby->vm = search->during_gc.loads[index].value;
    }
    return true;
}

static bool scan_for_vm(const struct search *search, struct rt_ruby *ruby)
{
    for (size_t index = 0; index < search->data_count; index++) {
        ruby->vm = search->data[index];
        /* It is on the heap, and most pointers here are into the interpreter itself. */
        if ((ruby->vm < search->module.first_mapping.start || ruby->vm >= ruby->data.end) &&
            rt_verify_is_vm(ruby, ruby->vm))
            return true;
    }
    return false;
}

struct tid_search {
    const struct rt_handle *process;
    pid_t wanted;
};

static int has_tid(void *context, pid_t tid)
{
    const struct tid_search *search = context;
    struct rt_task task;
    bool matches = rt_task_open(&task, search->process, tid) == 0 && task.namespace_tid == search->wanted;
    rt_task_close(&task);
    return matches;
}

/* This also tells a Ruby from its child between vfork and exec, which has the same memory and other tids. */
static bool find_tid_offset(const struct search *search, struct rt_ruby *ruby,
                            const struct rt_ruby_thread *main_thread)
{
    for (const uint32_t *offset = rt_machine_tid_offsets(search->is_musl); *offset; offset++) {
        ruby->tid_offset = *offset;
        struct tid_search tids = {search->process, rt_ruby_tid(ruby, main_thread)};
        if (tids.wanted == search->process->status.namespace_id ||
            (tids.wanted && rt_procfs_each_task(search->process->directory, has_tid, &tids) > 0))
            return true;
    }
    return false;
}

/* From 3.0 on each kernel thread keeps its running execution context in thread-local storage. */
static int64_t find_context_offset(const struct rt_ruby *ruby, const struct rt_ruby_thread *main_thread)
{
    uint64_t pthread = rt_has(ruby->layout.vm_ractors) ? rt_ruby_pthread(ruby, main_thread) : 0;
    for (uint64_t end = pthread; end && pthread - end < RT_MACHINE_TLS_REACH;) {
        uint64_t start = (end - 1) & ~(uint64_t)(PAGE - 1);
        uint64_t words[PAGE / 8];
        if (!rt_memory_read(ruby->pid, start, words, end - start))
            break;
        for (size_t index = (end - start) / 8; index--;) {
            /* Any fiber's context will do: the thread may switch while we look. */
            if (rt_is_pointer(words[index]) &&
                rt_memory_word(ruby->pid, words[index] + ruby->layout.context_thread) ==
                    main_thread->address &&
                rt_is_pointer(rt_memory_word(ruby->pid, words[index] + ruby->layout.context_frame)))
                return (int64_t)(start + index * 8 - pthread);
        }
        end = start;
    }
    return 0;
}

static void find_collector(const struct search *search, struct rt_ruby *ruby)
{
    const struct rt_getter *flag = &search->during_gc;
    const struct rt_getter *count = &search->gc_count;
    /* Both end by reading a field of the same struct. */
    if (flag->load_count < 2 || count->load_count < 2 || flag->shift >= 32 ||
        flag->loads[flag->load_count - 2].value != count->loads[count->load_count - 2].value)
        return;
    ruby->gc_flags = flag->loads[flag->load_count - 1].address + flag->shift / 8;
    ruby->gc_bit = flag->shift % 8;
    ruby->gc_count = count->loads[count->load_count - 1].address;
}

/* Returns NULL, or what didn't fit. */
static const char *try_layout(struct search *search, struct rt_ruby *ruby)
{
    if (!find_vm(search, ruby) && (search->during_gc.load_count || !scan_for_vm(search, ruby)))
        return "the VM";
    struct rt_ruby_thread main_thread;
    const char *misfit = rt_verify_threads(ruby, &main_thread);
    misfit = misfit ? misfit : rt_verify_stack(ruby, &main_thread);
    if (misfit)
        return misfit;
    if (!find_tid_offset(search, ruby, &main_thread))
        return "the main thread's id";

    /* What follows costs only its own feature if it fails. The VM is up by now, so look at it afresh. */
    rt_free(search->data);
    search->data = rt_copy_words(ruby->pid, ruby->data, &search->data_count);
    follow_getter(search, "rb_during_gc", &search->during_gc);
    follow_getter(search, "rb_gc_count", &search->gc_count);
    find_collector(search, ruby);
    rt_ruby_find_symbols(ruby, search->data, search->data_count);
    ruby->context_offset = find_context_offset(ruby, &main_thread);
    ruby->has_class_names = rt_verify_class_names(ruby, &main_thread);
    if (!rt_verify_thread_names(ruby, &main_thread))
        ruby->layout.thread_name = RT_ABSENT;
    ruby->yjit_is_enabled = rt_module_symbol(&search->module, "rb_yjit_enabled_p");
    /* A process that exited meanwhile would seem to lack every feature. */
    return rt_verify_is_vm(ruby, ruby->vm) ? NULL : "the VM";
}

static const char *try_candidate(struct search *search, struct rt_ruby *ruby, const struct rt_layout *layout,
                                 const char *origin)
{
    ruby->layout = *layout;
    snprintf(ruby->layout_origin, sizeof ruby->layout_origin, "%s", origin);
    return try_layout(search, ruby);
}

/* Ruby defines these as it starts, after the VM and the main thread. Any one will do: a program that embeds
 * Ruby gets its own copy of a variable that it uses, and the library's then stays 0. */
static struct rt_start_signs find_start_signs(const struct search *search)
{
    return (struct rt_start_signs){search->module.pid,
                                   {rt_module_symbol(&search->module, "rb_cComplex"),
                                    rt_module_symbol(&search->module, "rb_cRational"),
                                    rt_module_symbol(&search->module, "rb_mProcess")}};
}

bool rt_ruby_may_have_started(const struct rt_start_signs *signs)
{
    for (size_t index = 0; index < RT_COUNT(signs->variables); index++)
        if (!signs->variables[index] || rt_memory_word(signs->pid, signs->variables[index]))
            return true;
    return false;
}

struct rt_start_signs rt_ruby_start_signs(const struct rt_handle *process)
{
    struct search search = {.process = process};
    find_interpreter(&search);
    if (!search.is_found)
        return (struct rt_start_signs){0};
    struct rt_start_signs signs = find_start_signs(&search);
    rt_module_free(&search.module);
    return signs;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino && one->st_size == other->st_size &&
           one->st_mtim.tv_sec == other->st_mtim.tv_sec && one->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

/* The layout in the interpreter's own debug information, valid until the next call; or NULL, and why. Parsing
 * is slow, and is asked for again by each probe and each forked worker, so the last answer is kept. */
static const struct rt_layout *own_layout(const struct search *search, struct rt_error *cause)
{
    static _Thread_local struct {
        struct stat file;
        int result;
        struct rt_layout layout;
        struct rt_error cause;
    } last;
    struct stat file;
    int fd = rt_module_open(&search->module, search->process);
    bool is_open = fd >= 0 && fstat(fd, &file) == 0;
    if (is_open && !is_same_file(&file, &last.file)) {
        int root = rt_root_open(search->process);
        last.file = file;
        last.result = rt_layout_from_target(fd, search->module.path, root, &last.layout, &last.cause);
        rt_close(&root);
    }
    rt_close(&fd);
    if (!is_open) {
        rt_error_set(cause, "it can't be opened");
        return NULL;
    }
    *cause = last.cause;
    return last.result ? NULL : &last.layout;
}

static int use_given_layout(struct search *search, struct rt_ruby *ruby, struct rt_error *error)
{
    const char *misfit = try_candidate(search, ruby, search->given, "the file given with --layout");
    return misfit
               ? rt_fail(error, -EAGAIN,
                         "the layout given with --layout doesn't fit Ruby %s in process %d: the check of %s "
                         "failed; leave it out, or run rt-layout on this very build's debug information",
                         ruby->version, ruby->pid, misfit)
               : 0;
}

#define CURE "run rt-layout on this build's debug information, and give its output to --layout"

static int refuse_unknown_version(const struct search *search, const struct rt_ruby *ruby, const char *cause,
                                  struct rt_error *error)
{
    struct rt_buffer known = {0};
    rt_layout_list_series(&known);
    rt_error_set(
        error,
        "process %d runs Ruby %s, which this rtrace has no layout for (it knows %s), and %.40s gives "
        "none: %.100s; " CURE,
        ruby->pid, ruby->version, rt_buffer_string(&known), strrchr(search->module.path, '/') + 1, cause);
    rt_buffer_free(&known);
    return -ENOTSUP;
}

static int choose_layout(struct search *search, struct rt_ruby *ruby, struct rt_error *error)
{
    struct rt_layout layouts[CANDIDATE_LIMIT];
    size_t count = rt_layout_built_in(ruby->version, layouts, RT_COUNT(layouts));
    const char *first_misfit = NULL;
    for (size_t index = 0; index < count; index++) {
        char origin[sizeof ruby->layout_origin];
        snprintf(origin, sizeof origin, "the built-in table for %.15s", layouts[index].version);
        const char *misfit = try_candidate(search, ruby, &layouts[index], origin);
        if (!misfit)
            return 0;
        first_misfit = first_misfit ? first_misfit : misfit;
    }
    struct rt_error cause;
    const struct rt_layout *own = own_layout(search, &cause);
    if (!own && !count)
        return refuse_unknown_version(search, ruby, cause.message, error);
    const char *misfit = own ? try_candidate(search, ruby, own, "its own debug information") : first_misfit;
    return misfit
               ? rt_fail(
                     error, -EAGAIN,
                     "process %d runs a build of Ruby %s that no layout fits: the check of %s failed; " CURE,
                     ruby->pid, ruby->version, misfit)
               : 0;
}

static int examine(struct search *search, struct rt_ruby *ruby, struct rt_error *error)
{
    char engine[32];
    ruby->pid = search->module.pid;
    ruby->data = search->module.data;
    ruby->code = rt_module_symbol(&search->module, "ruby_init");
    if (read_text(search, "ruby_engine", engine, sizeof engine) && strcmp(engine, "ruby") != 0)
        return rt_fail(error, -ENOTSUP, "process %d runs %s; rtrace records CRuby only", ruby->pid, engine);
    if (!read_text(search, "ruby_version", ruby->version, sizeof ruby->version))
        return rt_fail(error, -EAGAIN, "process %d runs a Ruby that doesn't give its version", ruby->pid);
    struct rt_start_signs signs = find_start_signs(search);
    if (!rt_ruby_may_have_started(&signs))
        return rt_fail(error, -EAGAIN, "process %d has loaded Ruby %s, but hasn't started it", ruby->pid,
                       ruby->version);
    ruby->hides_internal_frames = strverscmp(ruby->version, "4.0") >= 0;
    follow_getter(search, "rb_during_gc", &search->during_gc);
    if (!search->during_gc.load_count)
        search->data = rt_copy_words(ruby->pid, ruby->data, &search->data_count);
    return search->given ? use_given_layout(search, ruby, error) : choose_layout(search, ruby, error);
}

int rt_ruby_discover(const struct rt_handle *process, const struct rt_layout *given, struct rt_ruby **result,
                     struct rt_error *error)
{
    *result = NULL;
    struct search search = {.process = process, .given = given};
    find_interpreter(&search);
    if (!search.is_found && search.is_foreign)
        return rt_fail(
            error, -ENOTSUP,
            "process %d runs a program built for another processor; rtrace records " RT_MACHINE_NAME " only",
            process->pid);
    if (!search.is_found)
        return rt_fail(error, -ENOENT, "process %d is not running Ruby", process->pid);
    struct rt_ruby *ruby = rt_allocate(1, sizeof *ruby);
    int code = ruby ? examine(&search, ruby, error) : rt_fail_memory(error);
    rt_free(search.data);
    rt_module_free(&search.module);
    if (code)
        rt_ruby_free(ruby);
    else
        *result = ruby;
    return code;
}

void rt_ruby_list_shortfalls(const struct rt_ruby *ruby, void (*tell)(void *context, const char *sentence),
                             void *context)
{
    if (!ruby->gc_flags)
        tell(context,
             "its collector wasn't found, so time in GC shows as CPU time of the code that caused it");
    if (!ruby->symbols)
        tell(context, "its table of symbols wasn't found, so methods written in C show as [unknown]");
    if (!ruby->has_class_names)
        tell(context, "its class names can't be read, so methods show without their class");
    if (!rt_has(ruby->layout.thread_name))
        tell(context, "its thread names can't be read, so threads have the kernel's names, cut to 15 bytes");
}
