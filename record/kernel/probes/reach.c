#include "kernel/probes/reach.h"

#include "bpf_object.h"
#include "budget.h"
#include "fail.h"
#include "io.h"
#include "kernel/probes/foresight.h"
#include "target/module.h"
#include "units.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

enum {
    STATUS_LIMIT = 64 << 10,
    BACKLOG_LIMIT = 64,
};

/* A program loads most libraries when it is new, so it is looked at less and less often. */
static const uint64_t first_look_interval = 500 * RT_MICROSECOND;
static const uint64_t last_look_interval = 50 * RT_MILLISECOND;
/* Its map is read when the size of its code has changed, and this often in case one library replaced another.
 */
static const uint64_t scan_interval = 2 * RT_SECOND;
static const uint64_t time_to_load = 20 * RT_MILLISECOND;
/* There are too many outsiders to keep looking at. */
static const uint64_t time_for_outsiders = 2 * RT_SECOND;

struct process {
    uint32_t pid;
    uint32_t parent_pid;
    struct rt_handle handle;
    struct rt_probe_cover cover;
    struct rt_map known_files;
    uint64_t code_size;
    uint64_t program_start;
    uint64_t next_look;
    uint64_t next_scan;
    uint64_t loaded_by; /* 0 unless a file waits for that */
    bool awaits_exec;
    bool is_outsider;
    bool is_newborn; /* it began during the recording, and hasn't been looked at */
    bool is_watched; /* hits in a file that is found from now on may have been missed */
    bool maps_sites;
};

static bool is_system_wide(const struct rt_probe_reach *reach)
{
    return rt_kernel_is_system_wide(&reach->context->settings->kernel);
}

static void tell_of_late_child(const struct rt_probe_reach *reach)
{
    if (!is_system_wide(reach))
        rt_journal_notice(reach->context->journal,
                          "a new process gets its USDT probes and uprobes a moment after it begins, so its "
                          "first hits may be missing, or all if it is short-lived");
}

static struct rt_probe_cover *cover_of(struct rt_probe_reach *reach, struct process *process)
{
    return is_system_wide(reach) ? &reach->everyone : &process->cover;
}

static bool is_covered(const struct rt_probe_cover *cover, const struct rt_probe_file *file)
{
    for (size_t index = 0; index < cover->count; index++)
        if (rt_probe_files_are_twins(&cover->list[index].file->status, &file->status))
            return true;
    return false;
}

/* Returns whether it wasn't attached before. */
static bool attach(struct rt_probe_reach *reach, struct process *process, struct rt_probe_file *file)
{
    struct rt_probe_cover *cover = cover_of(reach, process);
    if (is_covered(cover, file))
        return false;
    rt_probe_file_guard(file);
    if (!rt_probe_file_is_intact(file))
        return false;
    if (RT_RESERVE(cover->list, cover->capacity, cover->count + 1)) {
        reach->context->journal->is_out_of_memory = true;
        return false;
    }
    struct rt_probe_attachment *attachment = &cover->list[cover->count++];
    *attachment = (struct rt_probe_attachment){file};
    struct rt_error error;
    int result = rt_probe_links_attach(reach->links, file, is_system_wide(reach) ? 0 : (pid_t)process->pid,
                                       &attachment->links, &error);
    if (result && result != -ESRCH && !reach->failure) {
        reach->failure = result;
        reach->cause = error;
    }
    return true;
}

static void uncover(struct rt_probe_reach *reach, struct rt_probe_cover *cover)
{
    for (size_t index = 0; index < cover->count; index++)
        rt_probe_links_detach(reach->links, &cover->list[index].links);
    rt_free(cover->list);
    *cover = (struct rt_probe_cover){0};
}

static void remove_process(struct rt_probe_reach *reach, struct process *process)
{
    if (process->is_newborn)
        tell_of_late_child(reach);
    uncover(reach, &process->cover);
    rt_map_free(&process->known_files);
    rt_handle_close(&process->handle);
    rt_serials_remove(&reach->processes, process);
}

void rt_probe_reach_free(struct rt_probe_reach *reach)
{
    while (reach->processes.count) {
        struct process *process = reach->processes.items[0];
        process->is_newborn = false;
        remove_process(reach, process);
    }
    rt_serials_free(&reach->processes);
    uncover(reach, &reach->everyone);
}

static struct process *add_process(struct rt_probe_reach *reach, pid_t pid, struct rt_error *error)
{
    struct process *process = rt_serials_add(&reach->processes, (uint32_t)pid, sizeof *process);
    if (!process) {
        reach->context->journal->is_out_of_memory = true;
        rt_error_set(error, "out of memory");
    } else if (rt_handle_open(&process->handle, pid, error)) {
        remove_process(reach, process);
        return NULL;
    }
    return process;
}

struct visit {
    struct rt_probe_reach *reach;
    struct process *process;
    bool is_late;
};

/* Until the loader has made the first of two segments read-only, the kernel would set a semaphore there. */
static bool must_wait(const struct visit *visit, const struct rt_probe_file *file)
{
    struct process *process = visit->process;
    if (!file->is_doubtful || !visit->is_late || is_covered(cover_of(visit->reach, process), file))
        return false;
    uint64_t now = rt_journal_now(visit->reach->context->journal);
    if (!process->loaded_by)
        process->loaded_by = now + time_to_load;
    return now < process->loaded_by;
}

static void take_mapped_file(void *context, struct rt_probe_file *file)
{
    const struct visit *visit = context;
    visit->process->maps_sites = true;
    bool is_waiting = must_wait(visit, file);
    if ((is_waiting || attach(visit->reach, visit->process, file)) && visit->is_late)
        rt_journal_notice(visit->reach->context->journal,
                          "%s got its probes a moment after it was loaded, so its first hits may be missing; "
                          "to have them all, %s",
                          file->path,
                          file->is_doubtful ? "link it with -z separate-loadable-segments"
                                            : "name it by its path in --probe");
}

static int scan(struct rt_probe_reach *reach, struct process *process, bool is_late)
{
    struct visit visit = {reach, process, is_late};
    process->is_watched = true;
    return rt_probe_catalog_scan(reach->catalog, &process->handle, &process->known_files, take_mapped_file,
                                 &visit);
}

/* Attaches all that was foreseen, whether or not it is loaded. */
static int attach_foreseen(struct rt_probe_reach *reach, struct process *process, struct rt_error *error)
{
    for (size_t index = 0; index < reach->catalog->file_count; index++)
        if (reach->catalog->files[index]->site_count && !reach->catalog->files[index]->is_doubtful)
            attach(reach, process, reach->catalog->files[index]);
    return reach->failure ? rt_fail(error, reach->failure, "%s", reach->cause.message) : 0;
}

int rt_probe_reach_admit(struct rt_probe_reach *reach, pid_t pid, struct rt_error *error)
{
    char **command = reach->context->settings->command;
    struct process *process = add_process(reach, pid, error);
    if (!process)
        return -ESRCH;
    process->awaits_exec = process->is_watched = command != NULL;
    reach->command_pid = command ? process->pid : 0;
    int root = command ? -1 : rt_root_open(&process->handle);
    rt_foresee_named_files(reach->catalog, root);
    if (command)
        rt_foresee_command(reach->catalog, command[0], true);
    else
        scan(reach, process, false);
    rt_foresee_guesses(reach->catalog, command, root);
    rt_close(&root);
    return attach_foreseen(reach, process, error);
}

int rt_probe_reach_admit_everyone(struct rt_probe_reach *reach, struct rt_error *error)
{
    rt_foresee_named_files(reach->catalog, -1);
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        uint64_t pid;
        struct process *process = rt_parse_count(entry->d_name, &pid) && pid <= INT_MAX
                                      ? add_process(reach, (pid_t)pid, NULL)
                                      : NULL;
        if (process) {
            scan(reach, process, false);
            remove_process(reach, process);
        }
    }
    if (folder)
        closedir(folder);
    rt_foresee_guesses(reach->catalog, (char *[]){NULL}, -1);
    return attach_foreseen(reach, NULL, error);
}

/* A child has what its parent had, and mostly runs what its parent was expected to. */
static void cover_newborn(struct rt_probe_reach *reach, struct process *process)
{
    const struct process *parent = rt_serials_find(&reach->processes, process->parent_pid);
    for (size_t index = 0; parent && index < parent->cover.count; index++)
        attach(reach, process, parent->cover.list[index].file);
    /* Nothing was missed if there is still nothing to hit. */
    if (scan(reach, process, false) || process->maps_sites || !parent || parent->maps_sites ||
        rt_handle_fate(&process->handle) == RT_FATE_GONE)
        tell_of_late_child(reach);
    process->is_newborn = false;
}

/* This takes no lock in the process, as reading its map does. */
static uint64_t read_code_size(const struct process *process)
{
    struct rt_buffer status = {0};
    rt_read_file(process->handle.member_directory, "status", STATUS_LIMIT, &status);
    const char *line = strstr(rt_buffer_string(&status), "\nVmLib:");
    uint64_t size = line ? strtoull(line + strlen("\nVmLib:"), NULL, 10) : 0;
    rt_buffer_free(&status);
    return size;
}

/* Returns false once it is of no more interest. */
static bool look(struct rt_probe_reach *reach, struct process *process, uint64_t now)
{
    enum rt_fate fate = rt_handle_fate(&process->handle);
    if (fate == RT_FATE_GONE || (process->is_outsider && now > process->program_start + time_for_outsiders))
        return false;
    if (fate == RT_FATE_NEW_PROGRAM) {
        rt_handle_rebind(&process->handle);
        rt_map_free(&process->known_files);
        process->awaits_exec = false;
        process->program_start = process->next_scan = now;
    }
    process->next_look =
        now + RT_MIN(first_look_interval + (now - process->program_start) / 16, last_look_interval);
    if (process->awaits_exec)
        return true;
    rt_handle_follow_threads(&process->handle);
    if (process->handle.member != process->handle.pid && !is_system_wide(reach))
        rt_journal_notice(reach->context->journal,
                          "the kernel ties uprobes to a process's main thread, and one has exited before its "
                          "other threads; their hits may be missing from then on");
    uint64_t code_size = read_code_size(process);
    if (process->is_newborn)
        cover_newborn(reach, process);
    else if (code_size != process->code_size || now >= process->next_scan)
        scan(reach, process, process->is_watched);
    else
        return true;
    process->code_size = code_size;
    process->loaded_by = now < process->loaded_by ? process->loaded_by : 0;
    process->next_scan = process->loaded_by ? process->loaded_by : now + scan_interval;
    return true;
}

/* Only the kernel's mark says that this pid is, still, a recorded process's. NULL if it isn't. */
static struct process *meet(struct rt_probe_reach *reach, pid_t pid, uint64_t now)
{
    struct rt_member member;
    struct process *process = rt_serials_find(&reach->processes, (uint32_t)pid);
    if (process && rt_handle_fate(&process->handle) != RT_FATE_GONE)
        return process;
    if (process)
        remove_process(reach, process);
    process = add_process(reach, pid, NULL);
    if (process && !rt_bpf_look_up(reach->links->members, pid, &member)) {
        remove_process(reach, process);
        return NULL;
    }
    if (!process)
        return NULL;
    process->parent_pid = (uint32_t)process->handle.status.parent;
    process->is_outsider = member.is_outsider;
    process->is_newborn = member.process < RT_RECORDER_SERIALS && !is_system_wide(reach);
    process->is_watched = is_system_wide(reach);
    process->program_start = now;
    /* Every attachment slows each hit until it is closed, so in a storm of forks the short-lived go without.
     */
    if (rt_closer_backlog(&reach->links->closer) > BACKLOG_LIMIT)
        process->next_look = now + 4 * last_look_interval;
    return process;
}

void rt_probe_reach_follow(struct rt_probe_reach *reach, pid_t pid)
{
    if (!meet(reach, pid, rt_journal_now(reach->context->journal)))
        tell_of_late_child(reach);
    reach->next_look = 0;
}

/* The thread that the uprobes were tied to has gone. They must be too, before new ones could double a hit. */
static void start_afresh(struct rt_probe_reach *reach, struct process *process)
{
    uncover(reach, &process->cover);
    rt_closer_finish(&reach->links->closer);
    process->is_newborn = true;
    process->parent_pid = 0;
}

static void take_news(struct rt_probe_reach *reach, const struct rt_probe_news *news, uint64_t now)
{
    struct process *process = meet(reach, (pid_t)news->pid, now);
    /* The program that a child ran may have had other files than those foreseen. */
    if (!process && news->pid != reach->command_pid)
        tell_of_late_child(reach);
    if (!process)
        return;
    if (news->kind == RT_NEWS_FORK)
        process->parent_pid = news->parent_pid;
    else if (news->kind == RT_NEWS_EXEC_BY_THREAD && !is_system_wide(reach))
        start_afresh(reach, process);
    if (news->kind != RT_NEWS_FORK && !process->is_newborn)
        process->next_look = 0;
    reach->next_look = 0;
}

static void report_troubles(struct rt_probe_reach *reach)
{
    struct rt_journal *journal = reach->context->journal;
    if (reach->failure)
        rt_journal_notice(journal, "%s", reach->cause.message);
    reach->failure = 0;
    journal->is_out_of_memory |= reach->catalog->is_out_of_memory;
    for (size_t index = 0; index < reach->catalog->file_count; index++) {
        struct rt_probe_file *file = reach->catalog->files[index];
        if (!file->is_used || file->was_reported)
            continue;
        file->was_reported = true;
        if (file->refusal)
            rt_journal_notice(journal, "%s", file->refusal);
        if (file->caveat)
            rt_journal_notice(journal, "%s", file->caveat);
    }
}

static void detach(struct rt_probe_reach *reach, struct rt_probe_cover *cover,
                   const struct rt_probe_file *file)
{
    for (size_t index = 0; index < cover->count; index++) {
        if (cover->list[index].file == file) {
            rt_probe_links_detach(reach->links, &cover->list[index].links);
            cover->list[index] = cover->list[--cover->count];
            return;
        }
    }
}

static void retire_changing_files(struct rt_probe_reach *reach)
{
    for (size_t number = 0; number < reach->catalog->file_count; number++) {
        struct rt_probe_file *file = reach->catalog->files[number];
        if (file->fd < 0 || rt_probe_file_is_intact(file))
            continue;
        detach(reach, &reach->everyone, file);
        for (size_t index = 0; index < reach->processes.count; index++) {
            struct process *process = reach->processes.items[index];
            detach(reach, &process->cover, file);
            rt_map_free(&process->known_files);
            process->next_scan = 0;
        }
        rt_closer_finish(&reach->links->closer);
        rt_probe_file_retire(file);
        rt_journal_notice(
            reach->context->journal,
            "%s was written to, so it lost its probes until it was next seen loaded; hits may be "
            "missing",
            file->path);
    }
}

uint64_t rt_probe_reach_update(struct rt_probe_reach *reach, uint64_t now)
{
    if (now >= reach->next_check) {
        retire_changing_files(reach);
        reach->next_check = now + last_look_interval;
    }
    for (struct rt_probe_news news; rt_probe_links_take_news(reach->links, &news);)
        take_news(reach, &news, now);
    if (now < reach->next_look)
        return RT_MIN(reach->next_look, reach->next_check);
    reach->next_look = UINT64_MAX;
    for (size_t index = 0; index < reach->processes.count;) {
        struct process *process = reach->processes.items[index];
        if (now >= process->next_look && !look(reach, process, RT_MAX(now, process->program_start))) {
            remove_process(reach, process);
            continue;
        }
        reach->next_look = RT_MIN(reach->next_look, process->next_look);
        index++;
    }
    report_troubles(reach);
    return RT_MIN(reach->next_look, reach->next_check);
}

void rt_probe_reach_conclude(struct rt_probe_reach *reach)
{
    for (struct rt_probe_news news; rt_probe_links_take_news(reach->links, &news);)
        if (news.kind == RT_NEWS_FORK)
            tell_of_late_child(reach);
    while (reach->processes.count)
        remove_process(reach, reach->processes.items[0]);
    report_troubles(reach);
}
