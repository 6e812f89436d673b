/* What the recorder was asked to trace. It tells "nothing happened" from "nobody looked". */
#ifndef RT_TRACED_H
#define RT_TRACED_H

#include <rtrace/capture.h>

/* Whether the run's recorded options have this word after a --trace. */
bool rt_run_traces(const struct rt_run *run, const char *word);

#endif
