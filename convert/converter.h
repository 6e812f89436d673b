/* An output format. A new one is a file that defines one of these, and a row in converter.c. */
#ifndef RT_CONVERTER_H
#define RT_CONVERTER_H

#include "comparison.h"
#include "output.h"

struct rt_conversion {
    struct rt_analysis *analysis; /* a converter may simplify its profile */
    struct rt_output *output;
    const char *title; /* NULL for the recorded command */
    bool reverse;
    bool full;                        /* merge nothing, however large the file gets */
    struct rt_buffer note;            /* the converter says here what it merged; the caller frees it */
    bool full_would_fail;             /* the converter lacked room, which `full` doesn't give it */
    struct rt_comparison *comparison; /* with a base; else NULL. A converter may add to its merged analysis */
};

struct rt_converter {
    const char *name;
    const char *suffix;
    const char *description;
    bool is_binary;
    bool can_reverse;
    bool can_compare;
    struct rt_needs needs;
    /* Returns 0 or a negative errno. The caller flushes the output. NULL for rtf, which copies events and
     * needs no analysis. */
    int (*write)(struct rt_conversion *conversion);
    /* Instead of `write`, for a format that reads the inputs again, so a pipe is first copied to a file. It
     * gets the request from which the analysis was made. */
    int (*stream)(struct rt_conversion *conversion, const struct rt_request *request, struct rt_error *error);
};

extern const struct rt_converter rt_flamegraph_converter;
extern const struct rt_converter rt_folded_converter;
extern const struct rt_converter rt_pprof_converter;
extern const struct rt_converter rt_chrome_converter;
extern const struct rt_converter rt_speedscope_converter;
extern const struct rt_converter rt_html_converter;
extern const struct rt_converter rt_perfetto_converter;
extern const struct rt_converter rt_jsonl_converter;
extern const struct rt_converter rt_rtf_converter;

/* Ends with NULL. */
extern const struct rt_converter *const rt_converters[];

/* These give NULL if there is none. */
const struct rt_converter *rt_converter_named(const char *name);
const struct rt_converter *rt_converter_for_path(const char *path);

/* Plain text, valid until the analysis's names grow. */
struct rt_text rt_conversion_title(const struct rt_conversion *conversion);

/* Unless `full`, cuts very many very deep stacks short, and notes it. Returns 0 or -ENOMEM. */
int rt_conversion_limit_depth(struct rt_conversion *conversion);

#endif
