#include "series.h"

#include "destination.h"
#include "fail.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void rt_series_free(struct rt_series *series)
{
    rt_buffer_free(&series->kept);
}

int rt_series_name(struct rt_series *series, struct rt_buffer *path, struct rt_error *error)
{
    static const char ending[] = ".rtf";
    rt_buffer_clear(path);
    int result = rt_destination_name(series->pattern, series->pid, path, error);
    if (result)
        return result;
    size_t stem = path->size;
    if (stem > strlen(ending) && strcmp(rt_buffer_string(path) + stem - strlen(ending), ending) == 0)
        stem -= strlen(ending);
    const char *suffix = stem < path->size ? ending : "";
    for (struct stat status;; series->number++) {
        if (series->number || !series->starts_plain) {
            path->size = stem;
            rt_buffer_printf(path, "-%06" PRIu64 "%s", series->number + 1, suffix);
        }
        if (lstat(rt_buffer_string(path), &status) || path->failed)
            return path->failed ? rt_fail_memory(error) : 0;
    }
}

void rt_series_add(struct rt_series *series, const char *path)
{
    struct rt_buffer *kept = &series->kept;
    series->number++;
    series->count++;
    if (!series->keep)
        return;
    rt_buffer_put(kept, path, strlen(path) + 1);
    if (series->count <= series->keep || kept->failed)
        return;
    unlink(kept->bytes);
    size_t size = strlen(kept->bytes) + 1;
    kept->size -= size;
    memmove(kept->bytes, kept->bytes + size, kept->size);
}
