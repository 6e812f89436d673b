/* A format of another tool. A new one is a file that defines one of these, and a row in importer.c. */
#ifndef RT_IMPORTER_H
#define RT_IMPORTER_H

#include "json.h"

/* In the header of every chunk. */
#define RT_CAPTURE_MARK "RTRACE\x1A\n"

struct rt_importer {
    const char *name;
    /* Goes by the start of the file, whose last line may be incomplete. */
    bool (*recognises)(struct rt_text head);
    void (*read)(struct rt_import *import);
    /* In place of those two. Only its keys tell one JSON format from another, and they may come late. */
    const struct rt_json_format *json;
};

extern const struct rt_importer rt_pprof_importer;
extern const struct rt_importer rt_stackprof_importer;
extern const struct rt_importer rt_speedscope_importer;
extern const struct rt_importer rt_chrome_importer;
extern const struct rt_importer rt_perf_importer;
extern const struct rt_importer rt_folded_importer;

/* Ends with NULL. Of those that recognise a file, the first has it. */
extern const struct rt_importer *const rt_importers[];

/* Whether the source, just opened, is for the reader of captures: one, or binary and perhaps a damaged one.
 */
bool rt_source_may_be_capture(const struct rt_source *source);
/* Reads the source and writes the capture. Returns 0 or a negative errno. */
int rt_import(struct rt_import *import);

#endif
