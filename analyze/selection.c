#include "selection.h"

#include "budget.h"
#include "fail.h"
#include "units.h"

#include <string.h>

static const struct rt_profile_type types[RT_PROFILE_KIND_COUNT] = {
    [RT_PROFILE_CPU] = {"cpu", "CPU time", RT_UNIT_NANOSECONDS, RT_FROM_SAMPLES, "samples"},
    [RT_PROFILE_WALL] = {"wall", "Wall time", RT_UNIT_NANOSECONDS, RT_FROM_SAMPLES, "samples"},
    [RT_PROFILE_CALLS] = {"calls", "Time in calls", RT_UNIT_NANOSECONDS, RT_FROM_CALLS, "traced calls",
                          "calls"},
    [RT_PROFILE_CALL_COUNT] = {"call-count", "Calls", RT_UNIT_COUNT, RT_FROM_CALLS, "traced calls", "calls"},
    [RT_PROFILE_ALLOC] = {"alloc", "Objects allocated", RT_UNIT_COUNT, RT_FROM_OBJECTS, "traced allocations",
                          "alloc"},
    [RT_PROFILE_RETAINED] = {"retained", "Objects retained", RT_UNIT_COUNT, RT_FROM_OBJECTS,
                             "a list of retained objects", "retained"},
    [RT_PROFILE_MALLOC] = {"malloc", "Memory allocated", RT_UNIT_BYTES, RT_FROM_BLOCKS,
                           "traced calls of malloc", "malloc"},
    [RT_PROFILE_LEAKED] = {"leaked", "Memory not freed", RT_UNIT_BYTES, RT_FROM_BLOCKS,
                           "a list of unfreed memory", "malloc"},
    [RT_PROFILE_RAISE] = {"raise", "Exceptions raised", RT_UNIT_COUNT, RT_FROM_OBJECTS, "traced exceptions",
                          "raise"},
    [RT_PROFILE_SPANS] = {"spans", "Time in spans", RT_UNIT_NANOSECONDS, RT_FROM_SPANS, "spans", "spans"},
    [RT_PROFILE_SYSCALLS] = {"syscalls", "System calls", RT_UNIT_COUNT, RT_FROM_HITS, "traced system calls",
                             .option = "--syscalls"},
    [RT_PROFILE_PROBES] = {"probes", "Probe hits", RT_UNIT_COUNT, RT_FROM_HITS, "hits of probes",
                           .option = "--probe"},
    [RT_PROFILE_SAMPLES] = {"samples", "Samples", RT_UNIT_COUNT, RT_FROM_AMOUNTS,
                            "imported counts of samples"},
    [RT_PROFILE_TIME] = {"time", "Time", RT_UNIT_NANOSECONDS, RT_FROM_AMOUNTS,
                         "imported times of no stated kind"},
    [RT_PROFILE_COUNT] = {"count", "Count", RT_UNIT_COUNT, RT_FROM_AMOUNTS,
                          "imported counts of no known kind"},
    [RT_PROFILE_BYTES] = {"bytes", "Bytes", RT_UNIT_BYTES, RT_FROM_AMOUNTS,
                          "imported bytes of no known kind"},
};

#define FIRST_NAMES "cpu, wall, calls, call-count, alloc, retained, malloc, leaked, raise,"
#define LAST_NAMES "spans, syscalls or probes; of an import, also samples, time, count or bytes"

const struct rt_profile_type *rt_profile_type(enum rt_profile_kind kind)
{
    return &types[kind == RT_PROFILE_DEFAULT ? RT_PROFILE_CPU : kind];
}

const char *rt_unit_name(enum rt_unit unit)
{
    return unit == RT_UNIT_COUNT ? "count" : unit == RT_UNIT_BYTES ? "bytes" : "nanoseconds";
}

static int parse_profile(const char *value, void *field, struct rt_error *error)
{
    for (size_t kind = RT_PROFILE_CPU; kind < RT_COUNT(types); kind++) {
        if (strcmp(value, types[kind].name) == 0) {
            *(enum rt_profile_kind *)field = (enum rt_profile_kind)kind;
            return 0;
        }
    }
    return rt_fail(error, -EINVAL, "expected " FIRST_NAMES " " LAST_NAMES);
}

static int parse_until(const char *value, void *field, struct rt_error *error)
{
    int result = rt_option_duration(value, field, error);
    return result || *(uint64_t *)field ? result : rt_fail(error, -EINVAL, "expected a time above 0");
}

static int parse_pid(const char *value, void *field, struct rt_error *error)
{
    return rt_parse_count(value, field) && *(uint64_t *)field
               ? 0
               : rt_fail(error, -EINVAL, "expected a process id");
}

#define FIELD(name) offsetof(struct rt_selection, name)

const struct rt_option rt_selection_options[] = {
    {"profile", 0, "NAME", parse_profile, FIELD(profile),
     FIRST_NAMES "\n" LAST_NAMES "\n(default: calls if they were traced, else cpu, else what there is)"},
    {"since", 0, "T", rt_option_duration, FIELD(since),
     "from this long after the start: 30, 1.5s, 500ms, 2m"},
    {"until", 0, "T", parse_until, FIELD(until), "up to this long after the start"},
    {"pid", 0, "PID", parse_pid, FIELD(pid), "only this process"},
    {"thread", 0, "NAME|TID", rt_option_string, FIELD(thread), "only the threads with this name or id"},
    {"focus", 0, "REGEX", rt_option_string, FIELD(focus), "only the stacks in which a name matches"},
    {"ignore", 0, "REGEX", rt_option_string, FIELD(ignore), "not the stacks in which a name matches"},
    {"lines", 0, NULL, rt_option_flag, FIELD(lines), "tell lines apart, as \"name (path:line)\""},
    {"classes", 0, NULL, rt_option_flag, FIELD(classes),
     "alloc, retained, raise: add the class as a leaf, as \"[String]\""},
    {0},
};

bool rt_selection_narrows(const struct rt_selection *selection)
{
    return selection->since || selection->until || selection->pid || selection->thread || selection->focus ||
           selection->ignore;
}
