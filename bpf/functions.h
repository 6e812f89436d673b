/* What the recorder shares with the BPF programs that follow kernel functions. */
#ifndef RT_BPF_FUNCTIONS_H
#define RT_BPF_FUNCTIONS_H

#include "hits.h"

enum {
    RT_FUNCTION_DEPTH = 64,      /* followed calls within each other */
    RT_FUNCTION_REGISTERS = 6,   /* that hold arguments */
    RT_FUNCTION_WORDS = 12,      /* of arguments, with those on the stack */
    RT_FUNCTION_TEXTS = 3,       /* arguments of one call that are read as strings */
    RT_FUNCTION_TEXT_SIZE = 128, /* with the NUL */
    RT_FUNCTION_ADDRESSES = 64,  /* of the real stack */
    RT_FUNCTION_BRANCHES = 32,
    RT_FUNCTION_PATH_SIZE = 6144,
    RT_FUNCTION_CALLS_SIZE = 24000,
};

/* A failure is an errno or this. 0 is success. */
enum {
    RT_FAILURE_NULL = 4096
};

/* How a function's result shows that it failed. */
enum rt_failure_test {
    RT_FAILS_NEVER,
    RT_FAILS_VOID,
    RT_FAILS_INT,
    RT_FAILS_LONG,
    RT_FAILS_POINTER,
    RT_FAILS_UNTYPED, /* only by returning the very errno that it got from a followed call */
};

/* One followed function. Its index is its number everywhere. */
struct rt_function_plan {
    __u8 is_entry;
    __u8 failure_test;
    __u8 word_count;
    __u8 text_count;
    struct rt_text_plan {
        __u8 word;
        __u8 is_member; /* the word points to a struct, which has the string's address at `offset` */
        __u16 offset;
    } texts[RT_FUNCTION_TEXTS];
};

struct rt_function_orders {
    __u64 slower_than;
    __u64 return_hook; /* what a return probe puts in place of the return address; 0 if that can't be seen */
    __u32 interrupt_bits; /* of the preempt count */
    __u8 pairs_by_frame;  /* a return probe gets no stack pointer, only the frame pointer */
    __u8 storage_locks;   /* making a task's storage takes the allocator's locks */
    __u8 wants_calls;
    __u8 wants_arguments;
    __u8 wants_branches;
    __u8 keeps[RT_FAILURE_NULL + 1]; /* by the entry function's failure */
};

/* The calls of entry functions that are left out, */
struct rt_function_counts {
    __u64 interrupted; /* because an interrupt made them */
    __u64 unprepared;  /* because the thread had no shadow stack, and none could be made there */
};

/* With arguments, its words follow it, and then its strings. */
struct rt_function_call {
    __u64 begin;
    __u64 end; /* 0 if it wasn't seen to return */
    __u64 result;
    __u32 caller; /* the low half of its return address; 0 with fentry */
    __u32 function;
    __u16 size; /* with what follows; a multiple of 8 */
    __u16 failure;
    __u8 depth;
    __u8 text_sizes[RT_FUNCTION_TEXTS]; /* each with its NUL; 0 if it couldn't be read */
};

/* The kernel's struct perf_branch_entry. */
struct rt_raw_branch {
    __u64 from;
    __u64 to;
    __u64 flags;
};

/* What was seen when the path's last call returned. The real stack follows, innermost first, and then the
 * branches, newest first. */
struct rt_function_scene {
    __u64 zero; /* where a call has its beginning */
    __u32 address_count;
    __u32 branch_count;
};

/* Only the first of these has a user stack. */
enum rt_function_origin {
    RT_CALLED_BY_THREAD,
    RT_CALLED_BY_INTERRUPT,
    RT_CALLED_BEFORE_EXEC, /* the stack that it returns to is another program's */
};

/* An entry function has returned. Then come the calls of the path, from that function down, and a scene:
 * `path_size` bytes in all. The call trace is the rest. */
struct rt_function_record {
    struct rt_hit_head head; /* `detail` is its origin */
    char command[RT_COMM_SIZE];
    __u32 path_size;
    __u32 omitted;
};

#endif
