/* From what was copied of a thread to a stack in the capture: Ruby's frames, native ones and the kernel's. */
#ifndef RT_SAMPLER_STACKER_H
#define RT_SAMPLER_STACKER_H

#include "native/naming.h"
#include "sampler/weave.h"
#include "settings.h"
#include "target/task.h"
#include "tree.h"

/* What a back end copies of a running thread. Each part is empty unless it was asked for and got. */
struct rt_glimpse {
    bool is_unreadable; /* its Ruby stack */
    struct rt_stack_copy ruby;
    struct rt_machine_stack machine;
    const uint64_t *kernel;
    size_t kernel_depth;
};

struct rt_stacker {
    struct rt_journal *journal;
    struct rt_target *target;
    struct rt_kernel_names *kernel_names; /* NULL unless its frames are wanted */
    bool wants_native;
    uint64_t main_stack_top;

    /* The thread that was read last. */
    struct rt_stack_reader reader;
    struct rt_native_stack native;
    struct rt_buffer kernel_text;

    struct rt_weaver weaver;
    struct rt_buffer pages;
    /* The last Ruby stack interned. The next one mostly starts the same way. */
    struct rt_interned_frame {
        struct rt_frame frame;
        uint32_t stack;
    } * interned;
    size_t interned_depth;
    size_t interned_capacity;
};

void rt_stacker_open(struct rt_stacker *stacker, const struct rt_settings *settings, struct rt_target *target,
                     struct rt_kernel_names *kernel_names);
void rt_stacker_close(struct rt_stacker *stacker);

/* Fills in `machine` for a halted thread, after `ruby`. It only copies. */
void rt_stacker_copy_machine(struct rt_stacker *stacker, pid_t tid, struct rt_glimpse *glimpse);

/* These two read the native and kernel stacks, of a thread that was running and of one that is at rest. The
 * second is void if the thread has run meanwhile. `task` may be NULL. */
void rt_stacker_read_glimpse(struct rt_stacker *stacker, const struct rt_glimpse *glimpse);
void rt_stacker_read_at_rest(struct rt_stacker *stacker, const struct rt_task *task);

enum rt_stack_fault {
    RT_STACK_WHOLE,
    RT_STACK_HAS_UNKNOWN, /* a frame's code was gone before it could be read */
    RT_STACK_UNREADABLE,
};

/* After either: decodes the Ruby stack. */
enum rt_stack_fault rt_stacker_decode(struct rt_stacker *stacker, const struct rt_glimpse *glimpse);
/* After that, unless it was unreadable. */
uint32_t rt_stacker_intern(struct rt_stacker *stacker, const struct rt_glimpse *glimpse);

#endif
