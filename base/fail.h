/* Filling in an rt_error. */
#ifndef RT_FAIL_H
#define RT_FAIL_H

#include <errno.h>
#include <rtrace/error.h>

/* Sets the message. `error` may be NULL, and its old message may be one of the arguments. */
void rt_error_set(struct rt_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `return rt_fail(error, -EINVAL, "...")`. A macro, so that static analysis sees the value. */
#define rt_fail(error, code, ...) (rt_error_set(error, __VA_ARGS__), (code))
#define rt_fail_memory(error) rt_fail(error, -ENOMEM, "out of memory")

/* errno as a return value: always negative. */
static inline int rt_errno(void)
{
    int code = -errno;
    return code < 0 ? code : -EIO;
}

#endif
