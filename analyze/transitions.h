/* Inside the analysis: the fast way from calls to a profile.
 *
 * A program makes the same few moves over and over: from this stack, call that method, or return. A small
 * cache keeps each move's destination with the time and the count that it has gathered, so that an event
 * costs one look at one cache line and no branch on its kind. The sums go to the profile when a move is
 * evicted. */
#ifndef RT_TRANSITIONS_H
#define RT_TRANSITIONS_H

#include <rtrace/capture.h>

#define RT_TRANSITION_BITS 15

struct rt_transition {
    uint64_t key;   /* rt_pair(the stack it leaves, the reader's method or 0 for a return) */
    uint32_t owner; /* its thread's index, plus 1; 0 if the slot is free */
    uint32_t target;
    uint64_t time; /* spent in the stack that it leaves */
    uint64_t count;
};

struct rt_transitions {
    struct rt_transition slots[1 << RT_TRANSITION_BITS];
    uint16_t used[1 << RT_TRANSITION_BITS]; /* the slots that aren't free */
    size_t used_count;
};

struct rt_replay;
struct rt_thread_replay;

/* Takes calls and returns that all lie within the selected time, of a thread that is running. */
void rt_transitions_run(struct rt_replay *replay, struct rt_thread_replay *thread,
                        const struct rt_call *calls, size_t count);
/* Takes calls and returns that all lie before the selected time, and so only move the thread's stack. */
void rt_transitions_pass(struct rt_replay *replay, struct rt_thread_replay *thread,
                         const struct rt_call *calls, size_t count);
/* Empties the cache into the profile: before the reader's ids change, and at the end. */
void rt_transitions_flush(struct rt_replay *replay);

#endif
