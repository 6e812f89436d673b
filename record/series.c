#include "series.h"

#include "destination.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DIGITS = 6
};

void rt_series_free(struct rt_series *series)
{
    rt_buffer_free(&series->kept);
}

/* An earlier recording's --keep leaves low numbers free, and files that took them would sort wrongly. */
static void skip_used_numbers(struct rt_series *series, const struct rt_path *path, size_t stem,
                              const char *suffix)
{
    size_t start = rt_path_folder_size(path);
    size_t size = stem - start;
    struct rt_path folder = {0};
    rt_path_append(&folder, "%.*s.", (int)start, path->text);
    DIR *listing = opendir(folder.text);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, path->text + start, size) != 0 || entry->d_name[size] != '-')
            continue;
        const char *digits = entry->d_name + size + 1;
        if (strspn(digits, "0123456789") != DIGITS || strcmp(digits + DIGITS, suffix) != 0)
            continue;
        uint64_t number = strtoull(digits, NULL, 10);
        series->number = number > series->number ? number : series->number;
    }
    closedir(listing);
}

int rt_series_name(struct rt_series *series, struct rt_path *path, struct rt_error *error)
{
    static const char ending[] = ".rtf";
    int result = rt_destination_name(series->pattern, series->pid, path, error);
    if (result)
        return result;
    size_t stem = strlen(path->text);
    if (stem > strlen(ending) && strcmp(path->text + stem - strlen(ending), ending) == 0)
        stem -= strlen(ending);
    const char *suffix = path->text[stem] ? ending : "";
    if (!series->count)
        skip_used_numbers(series, path, stem, suffix);
    for (struct stat status;; series->number++) {
        if (series->number || !series->starts_plain) {
            path->text[stem] = '\0';
            rt_path_append(path, "-%0*" PRIu64 "%s", DIGITS, series->number + 1, suffix);
        }
        if (lstat(path->text, &status))
            return 0;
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
