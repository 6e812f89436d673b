/* Ruby's threads, and who holds or wants each GVL. The target changes these lists while they are read, so
 * every link is checked, and a failure only means: try again later. */
#ifndef RT_RUBY_THREADS_H
#define RT_RUBY_THREADS_H

#include "ruby/ruby.h"

struct rt_ruby_thread {
    uint64_t address;
    uint64_t context; /* of its current fiber */
    uint64_t ractor;
    uint64_t native; /* what holds its pthread_t; 0 while it has no kernel thread */
    uint64_t name;
    uint64_t group;
    bool is_dedicated; /* it keeps one kernel thread for life, as all do but under M:N scheduling */
    bool is_killed;
    bool wants_gvl; /* it neither sleeps nor has released the GVL for a call */
};

/* Its address. After a fork it is the thread that forked. */
uint64_t rt_ruby_main_thread(const struct rt_ruby *ruby);
bool rt_ruby_read_thread(const struct rt_ruby *ruby, uint64_t address, struct rt_ruby_thread *thread);
/* 0 if it has none now. */
uint64_t rt_ruby_pthread(const struct rt_ruby *ruby, const struct rt_ruby_thread *thread);
/* In the target's own pid namespace; 0 if it has none now. Right after a fork too, unlike Ruby's own record.
 */
pid_t rt_ruby_tid(const struct rt_ruby *ruby, const struct rt_ruby_thread *thread);

/* Whether the thread's innermost frame is a method of this name that is written in C. */
bool rt_ruby_is_in_c_method(struct rt_ruby *ruby, uint64_t thread, const char *name);

struct rt_addresses {
    uint64_t *list;
    size_t count;
    size_t capacity;
};

struct rt_ractor {
    uint64_t address;
    uint64_t owner; /* of its GVL */
    uint64_t first_thread;
    uint64_t first_waiter;
    uint32_t thread_count;
};

/* Zeroed is empty. */
struct rt_scheduler {
    struct rt_ractor *ractors;
    size_t ractor_count;
    size_t ractor_capacity;
    uint64_t threads_digest; /* changes when a thread starts or ends */
    uint64_t waiters_digest;
    uint64_t listed_waiters_digest;
    struct rt_addresses waiters;
};

void rt_scheduler_free(struct rt_scheduler *scheduler);
/* One system call for each Ractor, and one for each thread that waits for a GVL. */
bool rt_scheduler_read(struct rt_scheduler *scheduler, const struct rt_ruby *ruby);
/* Replaces `threads` with all that are alive, the main thread first. */
bool rt_scheduler_list_threads(const struct rt_scheduler *scheduler, const struct rt_ruby *ruby,
                               struct rt_addresses *threads);

bool rt_scheduler_holds_gvl(const struct rt_scheduler *scheduler, const struct rt_ruby_thread *thread);
/* For a thread that is off the processor. */
bool rt_scheduler_waits_for_gvl(const struct rt_scheduler *scheduler, const struct rt_ruby_thread *thread);

#endif
