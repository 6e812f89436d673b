/* Gets the agent into a running Ruby. Loading a library at an arbitrary instruction would deadlock or corrupt
 * the heap now and then, so the process is only made to do what a signal handler may: create and map memory,
 * and register a postponed job. Ruby runs that at its next safe point.
 *
 * Each step leaves the process whole, and looks first for what an earlier recorder left. Nothing is written
 * to its file system, and no signal is sent: a program's handler for it would run. */
#ifndef RT_TRACE_INJECT_H
#define RT_TRACE_INJECT_H

#include "machine/porter.h"
#include "trace/channels.h"
#include "tree.h"

/* Zeroed but for the first two members is ready to use. */
struct rt_injection {
    struct rt_target *target;
    const struct rt_buffer *image; /* the agent's file */

    struct rt_gadgets gadgets;
    struct rt_porter loader;
    uint64_t register_job;
    uint64_t door_entry; /* of an agent that is loaded already */
    uint64_t porter_code;
    uint64_t porter;
    uint64_t job;
    uint64_t job_argument;
};

/* 0 if attaching is safe and allowed; otherwise names the cause and the cure. */
int rt_injection_check(struct rt_target *target, bool trusts_seccomp, struct rt_error *error);
/* Whether Ruby has come far enough in starting, and isn't stopped. */
bool rt_injection_is_ready(const struct rt_target *target);

/* Puts the agent's file and an empty channel in the process. */
int rt_injection_prepare(struct rt_injection *injection, struct rt_found_channel *found,
                         struct rt_error *error);

enum rt_audience {
    RT_AUDIENCE_MAIN,
    RT_AUDIENCE_ALL,
    RT_AUDIENCE_RUNNING,
};

/* Registers the job. Ruby runs it when a thread that registered it next checks for interrupts. Returns
 * whether any thread was asked. */
bool rt_injection_post(struct rt_injection *injection, enum rt_audience audience);
/* 0, unless the process has tried to load the agent and failed. */
int rt_injection_error(const struct rt_injection *injection, struct rt_error *error);

#endif
