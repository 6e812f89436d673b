#include "rig.h"

#include "fuzz.h"
#include "io.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <unistd.h>

static int capture = -1;
static int offered = -1;

int __wrap_rt_memfd_each(const struct rt_handle *process, const char *name,
                         int (*visit)(void *context, int fd, int number), void *context);
int __wrap_rt_memfd_each(const struct rt_handle *process, const char *name,
                         int (*visit)(void *context, int fd, int number), void *context)
{
    (void)process;
    (void)name;
    return offered < 0 ? 0 : visit(context, offered, offered);
}

void *rig_offer_new(struct rt_channel_type type)
{
    rt_close(&offered);
    offered = memfd_create(type.name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    _Atomic uint32_t *stage =
        ftruncate(offered, (off_t)type.size) || fcntl(offered, F_ADD_SEALS, RT_CHANNEL_SEALS)
            ? NULL
            : rt_channel_map_sized(offered, type.size);
    if (!stage)
        fuzz_fail("can't make a channel");
    *stage = RT_STAGE_OFFERED;
    return stage;
}

pid_t rig_start(char *const command[])
{
    int input[2];
    int output[2];
    char letter;
    pid_t pid;
    posix_spawn_file_actions_t actions;
    /* Where that is allowed, an input then means the same in each run. */
    personality(ADDR_NO_RANDOMIZE);
    if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) || write(input[1], "\n", 1) != 1 ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO) ||
        posix_spawnp(&pid, command[0], &actions, NULL, command, (char *[]){NULL}) || close(output[1]) ||
        read(output[0], &letter, 1) != 1)
        fuzz_fail("can't start %s", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

static void ignore_pause(void *context, struct rt_target *target)
{
    (void)context;
    (void)target;
}

void rig_open(struct rig *rig, pid_t pid, bool has_ruby)
{
    static struct rt_ruby ruby;
    *rig = (struct rig){
        .journal.origin = rt_now(), .tree = {&rig->journal, {.pause = ignore_pause}}, .target = {&rig->tree}};
    capture = memfd_create("capture", MFD_CLOEXEC);
    struct rt_writer_options options = {sizeof options, capture, .id = {1}, .level = 1};
    struct rt_error error;
    if (rt_writer_new(&options, &(struct rt_run){0}, &rig->journal.writer, &error) ||
        rt_handle_open(&rig->target.handle, pid, &error))
        fuzz_fail("%s", error.message);
    if (has_ruby && !ruby.pid && !rt_layout_built_in("3.4.8", &ruby.layout, 1))
        fuzz_fail("there is no layout");
    if (has_ruby) {
        ruby.pid = pid;
        rig->target.ruby = &ruby;
    }
    rt_tree_enlist(&rig->target);
}

bool rig_flush(struct rig *rig, bool ends_epoch)
{
    struct rt_writer *writer = rig->journal.writer;
    uint64_t now = rt_journal_now(&rig->journal);
    uint32_t epoch = rt_writer_epoch(writer);
    rt_roll_settle(&rig->target.roll, false);
    rt_journal_write_losses(&rig->journal, now);
    return (ends_epoch ? rt_writer_end_epoch : rt_writer_flush)(writer, now) == 0 &&
           rt_writer_epoch(writer) != epoch;
}

static void read_capture(void (*visit)(const struct rt_reader *reader, const struct rt_event *event))
{
    struct rt_reader *reader = NULL;
    struct rt_error error;
    struct rt_event event;
    lseek(capture, 0, SEEK_SET);
    int result = rt_reader_new(capture, &reader, &error);
    while (result >= 0 && (result = rt_reader_next(reader, &event, &error)) > 0) {
        if (event.kind == RT_EVENT_DAMAGE)
            fuzz_fail("the recorder wrote a damaged capture: %s", event.damage->description);
        if (visit)
            visit(reader, &event);
    }
    if (result)
        fuzz_fail("the recorder wrote a capture that the reader refuses: %s", error.message);
    rt_reader_free(reader);
}

void rig_close(struct rig *rig, void (*visit)(const struct rt_reader *reader, const struct rt_event *event))
{
    struct rt_error error;
    uint64_t now = rt_journal_now(&rig->journal);
    rt_roll_settle(&rig->target.roll, true);
    rt_journal_write_losses(&rig->journal, now);
    rt_writer_finish(rig->journal.writer, now, "exit");
    if (rt_writer_error(rig->journal.writer, &error))
        fuzz_fail("the target made the recording fail: %s", error.message);
    if (rig->journal.is_out_of_memory)
        fuzz_fail("the target made the recorder run out of memory");
    rt_journal_free(&rig->journal);
    rt_space_close(rig->target.space);
    rt_handle_close(&rig->target.handle);
    read_capture(visit);
    rt_close(&capture);
}
