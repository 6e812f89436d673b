/* The words of --trace. */
#ifndef RT_KINDS_H
#define RT_KINDS_H

/* The agent's path, for a launched command. */
#define RT_AGENT_VARIABLE "RTRACE_AGENT"

enum rt_trace_kind {
    RT_TRACE_CALLS = 1 << 0,
    RT_TRACE_C_CALLS = 1 << 1,
    RT_TRACE_GC = 1 << 2,
    RT_TRACE_GVL = 1 << 3,
    RT_TRACE_RAISE = 1 << 4,
    RT_TRACE_ALLOC = 1 << 5,
    RT_TRACE_RETAINED = 1 << 6,
    RT_TRACE_SPANS = 1 << 7, /* only loads the agent: what a program says through Rtrace is always kept */
    RT_TRACE_MALLOC = 1 << 8,

    RT_TRACE_ANY_CALLS = RT_TRACE_CALLS | RT_TRACE_C_CALLS,
    RT_TRACE_OBJECTS = RT_TRACE_ALLOC | RT_TRACE_RETAINED,
};

#endif
