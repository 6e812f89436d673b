/* Lets a C or C++ program put spans, marks, logs and counters into a capture:
 *
 *     rtrace_span span = rtrace_span_beginf("GET %s", path);
 *     rtrace_counter("queue", length);
 *     rtrace_span_end(span);
 *
 * While nobody records, each of these tests one flag and does nothing else: the printf forms don't even
 * evaluate their arguments. Any thread may call them. They never fail, never change errno and aren't
 * cancellation points. Text is copied before they return, and cut at RTRACE_TEXT_LIMIT bytes. */
#ifndef RTRACE_COLLECTOR_H
#define RTRACE_COLLECTOR_H

#include <stdarg.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RTRACE_TEXT_LIMIT 16384
/* The same for the printf forms, which format on the stack. */
#define RTRACE_FORMAT_LIMIT 1023

/* 0 if nobody was recording when it began. */
typedef uint64_t rtrace_span;

/* The inline functions below are the interface; these are their other half. */
enum rtrace_event {
    RTRACE_SPAN_BEGIN,
    RTRACE_SPAN_END,
    RTRACE_MARK,
    RTRACE_LOG,
};

#pragma GCC visibility push(default)
extern const int *const rtrace_recording_flag;
rtrace_span rtrace_put(enum rtrace_event event, rtrace_span span, const char *text);
rtrace_span rtrace_putf(enum rtrace_event event, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
rtrace_span rtrace_vputf(enum rtrace_event event, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void rtrace_put_counter(const char *name, double value);
#pragma GCC visibility pop

/* So that a program built with -finstrument-functions doesn't trace these. */
#define RTRACE_INLINE static inline __attribute__((no_instrument_function, unused))

/* For work that is only worth doing for a capture. */
RTRACE_INLINE int rtrace_is_recording(void)
{
    return __builtin_expect(__atomic_load_n(rtrace_recording_flag, __ATOMIC_RELAXED), 0) != 0;
}

/* A stretch of the calling thread's time. End it on the same thread; spans need not nest. */
RTRACE_INLINE rtrace_span rtrace_span_begin(const char *name)
{
    return rtrace_is_recording() ? rtrace_put(RTRACE_SPAN_BEGIN, 0, name) : 0;
}

RTRACE_INLINE void rtrace_span_end(rtrace_span span)
{
    if (__builtin_expect(span != 0, 0))
        rtrace_put(RTRACE_SPAN_END, span, "");
}

/* A moment. */
RTRACE_INLINE void rtrace_mark(const char *name)
{
    if (rtrace_is_recording())
        rtrace_put(RTRACE_MARK, 0, name);
}

/* A line of text. */
RTRACE_INLINE void rtrace_log(const char *text)
{
    if (rtrace_is_recording())
        rtrace_put(RTRACE_LOG, 0, text);
}

RTRACE_INLINE __attribute__((format(printf, 1, 0))) void rtrace_vlogf(const char *format, va_list arguments)
{
    if (rtrace_is_recording())
        rtrace_vputf(RTRACE_LOG, format, arguments);
}

/* The value that a quantity of the process has from now on. */
RTRACE_INLINE void rtrace_counter(const char *name, double value)
{
    if (rtrace_is_recording())
        rtrace_put_counter(name, value);
}

#define rtrace_span_beginf(...) (rtrace_is_recording() ? rtrace_putf(RTRACE_SPAN_BEGIN, __VA_ARGS__) : 0)
#define rtrace_markf(...) ((void)(rtrace_is_recording() && rtrace_putf(RTRACE_MARK, __VA_ARGS__)))
#define rtrace_logf(...) ((void)(rtrace_is_recording() && rtrace_putf(RTRACE_LOG, __VA_ARGS__)))

RTRACE_INLINE void rtrace_span_end_at(const rtrace_span *span)
{
    rtrace_span_end(*span);
}

#define RTRACE_JOIN(first, second) first##second
#define RTRACE_SCOPE_OF(number, span)                    \
    const rtrace_span RTRACE_JOIN(rtrace_scope_, number) \
        __attribute__((cleanup(rtrace_span_end_at), unused)) = (span)

/* A span that lasts until the enclosing block is left, by a C++ exception too. */
#define RTRACE_SCOPE(name) RTRACE_SCOPE_OF(__COUNTER__, rtrace_span_begin(name))
#define RTRACE_SCOPEF(...) RTRACE_SCOPE_OF(__COUNTER__, rtrace_span_beginf(__VA_ARGS__))

#ifdef __cplusplus
}
#endif

#endif
