/* How every rtrace function explains a failure: it returns a negative errno and fills an rt_error. */
#ifndef RTRACE_ERROR_H
#define RTRACE_ERROR_H

struct rt_error {
    char message[1024]; /* the cause and, where there is one, the cure; no trailing newline */
};

#endif
