/* Compresses a stream on its way to an output. Functions return 0 or a negative errno. */
#ifndef RT_GZIP_H
#define RT_GZIP_H

#include "output.h"

#include <zlib.h>

struct rt_gzip {
    struct rt_output *output;
    struct rt_buffer plain; /* append here, and call rt_gzip_drain now and then */
    z_stream stream;
    /* rt_output_drain at first. Whoever encodes the compressed bytes further puts its own here. */
    int (*drain)(struct rt_output *output);
};

/* A stream, yet to be initialized, whose memory comes from the budget. */
z_stream rt_zlib_stream(void);

/* Free it even if this fails. It can't be moved. */
int rt_gzip_init(struct rt_gzip *gzip, struct rt_output *output);
int rt_gzip_drain(struct rt_gzip *gzip);
int rt_gzip_finish(struct rt_gzip *gzip);
void rt_gzip_free(struct rt_gzip *gzip);

#endif
