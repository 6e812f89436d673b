#include "trace/inject.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "ruby/threads.h"
#include "target/halt.h"
#include "target/mappings.h"
#include "target/memfd.h"
#include "target/seccomp.h"
#include "target/task.h"
#include "trace/doorbell.h"
#include "units.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    /* The porter's two pages lie in the agent's memfd, well after the file. */
    CODE_OFFSET = 64 << 20,
    PORTER_OFFSET = CODE_OFFSET + PAGE,
    IMAGE_SEALS = RT_CHANNEL_SEALS | F_SEAL_WRITE,
    AUDIENCE_LIMIT = 64,
};
static const uint64_t time_for_a_step = 2 * RT_SECOND;

int rt_injection_check(struct rt_target *target, bool trusts_seccomp, struct rt_error *error)
{
    const struct rt_handle *process = &target->handle;
    int result = rt_halt_check(process, error);
    if (result == -EBUSY)
        return rt_fail(
            error, result,
            "process %d already has a tracer, such as a debugger or strace, and loading the agent takes "
            "ptrace; detach that first",
            process->pid);
    if (result)
        return result;
    if (rt_machine_has_shadow_stack(process->directory))
        return rt_fail(
            error, -ENOTSUP,
            "process %d runs with a shadow stack, and loading the agent would kill it; start it with "
            "'rt-record --trace ... -- COMMAND'",
            process->pid);
    if (rt_channel_is_busy(process))
        return rt_fail(error, -EBUSY,
                       "another rt-record is tracing process %d; let it finish, or leave out --trace",
                       process->pid);
    result = rt_seccomp_check(process, error);
    target->tree->journal->needs_admin |= result > 0;
    return result > 0 || (result == -EACCES && trusts_seccomp) ? 0 : result;
}

bool rt_injection_is_ready(const struct rt_target *target)
{
    const struct rt_ruby *ruby = target->ruby;
    const struct rt_layout *layout = &ruby->layout;
    struct rt_ruby_thread thread;
    struct rt_status status;
    if (!rt_ruby_read_thread(ruby, rt_ruby_main_thread(ruby), &thread) ||
        rt_procfs_status(target->handle.directory, "status", &status) || status.state == 'T')
        return false;
    /* Ruby code runs only once the VM is set up. Before that, the second frame is a C method's or isn't
     * there. */
    uint64_t second = rt_memory_word(ruby->pid, thread.context + layout->context_stack) +
                      rt_memory_word(ruby->pid, thread.context + layout->context_stack_size) * 8 -
                      (uint64_t)2 * layout->frame_size;
    return rt_memory_word(ruby->pid, thread.context + layout->context_frame) <= second &&
           rt_memory_word(ruby->pid, second + layout->frame_pc);
}

struct posting {
    const struct rt_injection *injection;
    const struct rt_remote_call *call;
    uint64_t thread;
    pid_t namespace_tid;
    pid_t tid;
    bool is_posted;
};

/* A thread that is alive now stays so until it has made the call, and its VM with it. */
static void post_while_halted(void *context)
{
    struct posting *posting = context;
    const struct rt_target *target = posting->injection->target;
    struct rt_ruby_thread thread;
    posting->is_posted = rt_ruby_read_thread(target->ruby, posting->thread, &thread) && !thread.is_killed &&
                         rt_ruby_tid(target->ruby, &thread) == posting->namespace_tid &&
                         rt_handle_is_same_program(&target->handle) &&
                         rt_machine_post_call(posting->tid, &posting->injection->gadgets, posting->call);
}

static int match_task(void *context, pid_t tid)
{
    const struct posting *posting = context;
    struct rt_task task;
    bool matches = rt_task_open(&task, &posting->injection->target->handle, tid) == 0 &&
                   task.namespace_tid == posting->namespace_tid;
    rt_task_close(&task);
    return matches ? tid : 0;
}

static bool post_call(const struct rt_injection *injection, uint64_t address,
                      const struct rt_remote_call *call)
{
    const struct rt_target *target = injection->target;
    struct rt_ruby_thread thread;
    if (!rt_ruby_read_thread(target->ruby, address, &thread) || !thread.is_dedicated ||
        thread.ractor != target->ruby->main_ractor)
        return false;
    struct posting posting = {injection, call, address, rt_ruby_tid(target->ruby, &thread)};
    /* The tid comes from the target's memory, so it counts only if it is among the target's own. */
    posting.tid = target->handle.status.namespace_depth
                      ? rt_procfs_each_task(target->handle.directory, match_task, &posting)
                      : match_task(&posting, posting.namespace_tid);
    return posting.tid > 0 && rt_halt_task(target->handle.pid, posting.tid, post_while_halted, &posting) &&
           posting.is_posted;
}

/* Unless the step is done already, has the main thread make the system call, and waits for its effect. */
static bool take_step(struct rt_injection *injection, const struct rt_remote_call *call,
                      bool (*is_done)(struct rt_injection *injection, void *result), void *result)
{
    const struct rt_target *target = injection->target;
    bool is_posted = false;
    for (uint64_t start = rt_now(); !is_done(injection, result);) {
        uint64_t waited = rt_now() - start;
        if (waited > time_for_a_step || !rt_handle_is_same_program(&target->handle))
            return false;
        is_posted = is_posted || post_call(injection, rt_ruby_main_thread(target->ruby), call);
        nanosleep(&(struct timespec){.tv_nsec = (long)(50 * RT_MICROSECOND + waited / 8)}, NULL);
    }
    return true;
}

struct image {
    struct rt_injection *injection;
    int number;
    uint64_t inode;
};

static int fill_image(void *context, int fd, int number)
{
    struct image *image = context;
    const struct rt_buffer *file = image->injection->image;
    size_t code_size = (size_t)(rt_porter_code_end - rt_porter_code);
    struct rt_porter porter = image->injection->loader;
    porter.image_fd = number;
    /* The loader knows a library by its path, and no other has this one. */
    snprintf(porter.path, sizeof porter.path, "/proc/self/fd/./../fd/%d", number);
    snprintf(porter.symbol, sizeof porter.symbol, RT_AGENT_ENTRY_NAME);
    struct stat status;
    if (fcntl(fd, F_GET_SEALS) != IMAGE_SEALS && !(fcntl(fd, F_GET_SEALS) & F_SEAL_SEAL) &&
        (ftruncate(fd, PORTER_OFFSET + PAGE) ||
         pwrite(fd, file->bytes, file->size, 0) != (ssize_t)file->size ||
         pwrite(fd, rt_porter_code, code_size, CODE_OFFSET) != (ssize_t)code_size ||
         pwrite(fd, &porter, sizeof porter, PORTER_OFFSET) != sizeof porter ||
         fcntl(fd, F_ADD_SEALS, IMAGE_SEALS)))
        return 0;
    if (fstat(fd, &status) || status.st_size != PORTER_OFFSET + PAGE)
        return 0;
    image->number = number;
    image->inode = status.st_ino;
    return 1;
}

static bool has_image(struct rt_injection *injection, void *image)
{
    return rt_memfd_each(&injection->target->handle, RT_IMAGE_NAME, fill_image, image) > 0;
}

struct page {
    uint64_t inode;
    uint64_t offset;
    uint64_t address;
};

static int match_page(void *context, const struct rt_mapping *mapping)
{
    struct page *page = context;
    page->address = mapping->range.start;
    return mapping->inode == page->inode && mapping->offset == page->offset &&
           rt_is_memfd(mapping->path, RT_IMAGE_NAME);
}

static bool has_page(struct rt_injection *injection, void *page)
{
    return rt_mappings_each(&injection->target->handle, match_page, page) > 0;
}

static uint64_t map_page(struct rt_injection *injection, const struct image *image, uint64_t offset,
                         int access)
{
    struct page page = {image->inode, offset};
    struct rt_remote_call call = {
        0, SYS_mmap, {0, PAGE, (uint64_t)(PROT_READ | access), MAP_PRIVATE, (uint64_t)image->number, offset}};
    return take_step(injection, &call, has_page, &page) ? page.address : 0;
}

static bool has_channel(struct rt_injection *injection, void *found)
{
    return rt_channel_find_spare(&injection->target->handle, found);
}

static void seek(const struct rt_module *module, const char *symbol, uint64_t *address)
{
    if (!*address)
        *address = rt_module_symbol(module, symbol);
}

struct survey {
    struct rt_injection *injection;
    uint64_t in_c_library;
};

static int survey_module(void *context, struct rt_module *module)
{
    struct survey *survey = context;
    struct rt_injection *injection = survey->injection;
    const char *name = strrchr(module->path, '/') + 1;
    bool is_c_library =
        strncmp(name, "libc.", 5) == 0 || strncmp(name, "libc-", 5) == 0 || strncmp(name, "ld-musl", 7) == 0;
    bool is_agent = strstr(name, RT_AGENT_FILE) || rt_is_memfd(module->path, RT_IMAGE_NAME);
    bool is_loader = is_c_library || strncmp(name, "libdl", 5) == 0;
    if (!(is_loader || is_agent || module->is_program || strstr(name, "ruby")) || !rt_module_load(module))
        return 0;
    if (is_c_library)
        seek(module, "getpid", &survey->in_c_library);
    if (is_loader) {
        seek(module, "dlopen", &injection->loader.dlopen);
        seek(module, "dlsym", &injection->loader.dlsym);
        seek(module, "dlerror", &injection->loader.dlerror);
    } else if (is_agent && !injection->door_entry) {
        injection->door_entry = rt_memory_word(module->pid, rt_module_symbol(module, RT_AGENT_DOOR_NAME));
    } else {
        /* Unlike the other, it tells each thread that calls it. */
        seek(module, "rb_postponed_job_register", &injection->register_job);
        seek(module, "rb_postponed_job_register_one", &injection->register_job);
    }
    return 0;
}

static int find_gadgets(void *context, const struct rt_mapping *mapping)
{
    const struct survey *survey = context;
    return mapping->is_executable && survey->in_c_library >= mapping->range.start &&
           survey->in_c_library < mapping->range.end &&
           rt_machine_find_gadgets(survey->injection->target->handle.pid, mapping->range,
                                   &survey->injection->gadgets);
}

static bool set_up_porter(struct rt_injection *injection)
{
    struct image image = {injection};
    struct rt_remote_call call = {0, SYS_memfd_create, {0, MFD_CLOEXEC | MFD_ALLOW_SEALING}, RT_IMAGE_NAME};
    return take_step(injection, &call, has_image, &image) &&
           (injection->porter_code = map_page(injection, &image, CODE_OFFSET, PROT_EXEC)) &&
           (injection->porter = map_page(injection, &image, PORTER_OFFSET, PROT_WRITE));
}

static bool find_agent(struct rt_injection *injection)
{
    rt_module_each(&injection->target->handle, survey_module, &(struct survey){injection});
    return injection->door_entry;
}

int rt_injection_prepare(struct rt_injection *injection, struct rt_found_channel *found,
                         struct rt_error *error)
{
    const struct rt_handle *process = &injection->target->handle;
    const struct rt_porter *loader = &injection->loader;
    struct survey survey = {injection};
    rt_module_each(process, survey_module, &survey);
    if (!loader->dlopen || !loader->dlsym || !loader->dlerror || !injection->register_job ||
        rt_mappings_each(process, find_gadgets, &survey) <= 0)
        return rt_fail(error, -ENOTSUP,
                       "process %d runs a Ruby that can't load libraries, so it can't be traced",
                       process->pid);
    struct rt_remote_call call = {0, SYS_memfd_create, {0, MFD_CLOEXEC | MFD_ALLOW_SEALING}, RT_CHANNEL_NAME};
    /* A job that an earlier recorder left may load the agent at any moment. */
    if (!(injection->door_entry || set_up_porter(injection) || find_agent(injection)) ||
        !take_step(injection, &call, has_channel, found))
        return rt_fail(
            error, -EIO,
            "process %d didn't make room for the agent: it may be frozen or out of descriptors, or be "
            "forbidden memfd_create or executable memory",
            process->pid);
    int32_t number = found->number;
    if (!injection->door_entry)
        rt_memory_write(process->pid, injection->porter + offsetof(struct rt_porter, channel_fd), &number,
                        sizeof number);
    injection->job = injection->door_entry ? injection->door_entry : injection->porter_code;
    injection->job_argument = injection->door_entry ? (uint64_t)number : injection->porter;
    return 0;
}

bool rt_injection_post(struct rt_injection *injection, enum rt_audience audience)
{
    const struct rt_ruby *ruby = injection->target->ruby;
    struct rt_remote_call call = {injection->register_job, 0, {0, injection->job, injection->job_argument}};
    uint64_t main_thread = rt_ruby_main_thread(ruby);
    if (audience == RT_AUDIENCE_MAIN)
        return post_call(injection, main_thread, &call);
    if (audience == RT_AUDIENCE_RUNNING) {
        uint64_t owner = rt_memory_word(ruby->pid, ruby->main_ractor + ruby->layout.ractor_gvl_owner);
        return owner && post_call(injection, owner, &call);
    }
    struct rt_scheduler scheduler = {0};
    struct rt_addresses threads = {0};
    bool has_asked = false;
    if (rt_scheduler_read(&scheduler, ruby) && rt_scheduler_list_threads(&scheduler, ruby, &threads))
        for (size_t index = 0; index < RT_MIN(threads.count, AUDIENCE_LIMIT); index++)
            has_asked |= post_call(injection, threads.list[index], &call);
    rt_free(threads.list);
    rt_scheduler_free(&scheduler);
    return has_asked;
}

int rt_injection_error(const struct rt_injection *injection, struct rt_error *error)
{
    pid_t pid = injection->target->handle.pid;
    uint64_t address =
        injection->porter ? rt_memory_word(pid, injection->porter + offsetof(struct rt_porter, error)) : 0;
    char message[256];
    if (!address)
        return 0;
    return rt_fail(error, -ENOEXEC, "process %d couldn't load the agent, which takes a mounted /proc: %s",
                   pid,
                   rt_memory_string(pid, address, message, sizeof message) ? message : "no reason given");
}
