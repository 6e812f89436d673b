#include "kernel/probes/list.h"

#include "budget.h"
#include "escape.h"
#include "fail.h"
#include "io.h"
#include "kernel/probes/foresight.h"
#include "target/module.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const struct rt_probe_site *)one)->name, ((const struct rt_probe_site *)other)->name);
}

static void put_line(struct rt_buffer *out, const char *before, const char *text, const char *after)
{
    rt_buffer_put_string(out, before);
    rt_escape_printable(out, text, strlen(text), NULL);
    rt_buffer_printf(out, "%s\n", after);
}

/* A USDT probe may have several sites, and is shown once. */
static void put_sites(struct rt_buffer *out, struct rt_probe_site *sites, size_t count)
{
    struct rt_buffer line = {0};
    qsort(sites, count, sizeof *sites, compare_names);
    for (size_t index = 0; index < count; index++) {
        const struct rt_probe_site *site = &sites[index];
        if (index + 1 < count && compare_names(site, site + 1) == 0)
            continue;
        rt_buffer_clear(&line);
        rt_buffer_printf(&line, "%s%s",
                         !site->file         ? ""
                         : site->is_function ? "uprobe:"
                                             : "usdt:",
                         site->name);
        rt_probe_site_describe(site, &line);
        put_line(out, "  ", rt_buffer_string(&line), "");
    }
    rt_buffer_put_byte(out, '\n');
    rt_buffer_free(&line);
}

static int add_process(struct rt_probe_catalog *catalog, pid_t pid, struct rt_error *error)
{
    struct rt_handle handle;
    struct rt_map known = {0};
    int result = rt_handle_open(&handle, pid, error);
    int root = result ? -1 : rt_root_open(&handle);
    if (!result && root < 0)
        result = rt_fail(error, -EPERM,
                         "no permission to see the files of process %d; run rt-record with sudo", pid);
    if (!result) {
        rt_foresee_named_files(catalog, root);
        result = rt_probe_catalog_scan(catalog, &handle, &known, NULL, NULL);
        if (result)
            rt_error_set(error, "can't read the map of process %d: %s", pid, strerror(-result));
        rt_foresee_guesses(catalog, NULL, root);
    }
    rt_close(&root);
    rt_map_free(&known);
    rt_handle_close(&handle);
    return result;
}

static int add_targets(struct rt_probe_catalog *catalog, const struct rt_settings *settings, bool is_overview,
                       struct rt_error *error)
{
    int result = 0;
    for (size_t index = 0; !result && index < settings->pids.count; index++)
        result = add_process(catalog, settings->pids.list[index], error);
    if (settings->pids.count)
        return result;
    rt_foresee_named_files(catalog, -1);
    if (settings->command && !rt_foresee_command(catalog, settings->command[0], true))
        return rt_fail(error, -ENOENT, "%s: command not found", settings->command[0]);
    if (!is_overview)
        rt_foresee_guesses(catalog, settings->command ? settings->command : (char *[]){NULL}, -1);
    return 0;
}

static void put_files(struct rt_buffer *out, struct rt_probe_catalog *catalog, bool is_overview)
{
    for (size_t index = 0; index < catalog->file_count; index++) {
        const struct rt_probe_file *file = catalog->files[index];
        if (!file->site_count)
            continue;
        put_line(out, "In ", file->path, file->is_used ? ":" : ", if that is loaded:");
        put_sites(out, catalog->sites.list + file->first_site, file->site_count);
    }
    if (catalog->sites.count == catalog->tracepoint_count)
        rt_buffer_put_string(out, is_overview ? "It has no USDT probes.\n\n" : "No file has a match.\n\n");
    if (!is_overview)
        return;
    rt_buffer_put_string(out,
                         "Any function of these files is uprobe:LIB:FUNCTION, where LIB is the path or a "
                         "short name such as libc.\nTo see them, add --probe 'uprobe:LIB:*'.\n");
    for (size_t index = 0; index < catalog->file_count; index++)
        put_line(out, "  ", catalog->files[index]->path, "");
    rt_buffer_put_byte(out, '\n');
}

int rt_probes_list(const struct rt_settings *settings, struct rt_error *error)
{
    const struct rt_patterns *specs = &settings->kernel.probes;
    if (!rt_patterns_ask_for_list(specs))
        return 0;
    bool is_overview = specs->count == 1;
    const char *everything[] = {"tracepoint:*", "usdt:*:*"};
    struct rt_patterns overview = {everything, rt_settings_have_target(settings) ? 2 : 1};
    struct rt_probe_catalog *catalog = rt_allocate(1, sizeof *catalog);
    if (!catalog)
        return rt_fail_memory(error);
    catalog->function_limit = RT_PROBE_SITE_LIMIT;
    int result = rt_probe_catalog_open(catalog, is_overview ? &overview : specs, false, error);
    if (!result && catalog->wants_files)
        result = add_targets(catalog, settings, is_overview, error);
    result = result ? result : rt_probe_catalog_judge(catalog, error);

    struct rt_buffer out = {0};
    if (!result && catalog->wants_files)
        put_files(&out, catalog, is_overview);
    if (!result && catalog->tracepoint_count) {
        rt_buffer_put_string(&out, "In the kernel:\n");
        put_sites(&out, catalog->sites.list, catalog->tracepoint_count);
    }
    if (!result && is_overview && !catalog->wants_files)
        rt_buffer_put_string(&out,
                             "For a program's own probes, add --pid PID or -- COMMAND, which isn't run.\n");
    if (!result && geteuid() != 0)
        rt_buffer_put_string(&out, "Recording a probe takes root: run rt-record with sudo.\n");
    if (out.failed)
        result = rt_fail_memory(error);
    else
        fputs(rt_buffer_string(&out), stdout);
    rt_buffer_free(&out);
    rt_probe_catalog_free(catalog);
    rt_free(catalog);
    return result;
}
