#include "kernel/probes/catalog.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "kernel/probes/binary.h"
#include "kernel/probes/tracepoints.h"
#include "target/module.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#define BIT(index) (UINT64_C(1) << (index))
#define DELETED " (deleted)"

int rt_probe_catalog_open(struct rt_probe_catalog *catalog, const struct rt_patterns *specs, bool shows_all,
                          struct rt_error *error)
{
    for (size_t index = 0; index < specs->count; index++) {
        if (strcmp(specs->list[index], "list") == 0)
            continue;
        if (catalog->spec_count == RT_PROBE_SPEC_LIMIT)
            return rt_fail(error, -E2BIG, "--probe may be given %d times at most; use globs",
                           RT_PROBE_SPEC_LIMIT);
        struct rt_probe_spec *spec = &catalog->specs[catalog->spec_count++];
        int result = rt_probe_spec_parse(spec, specs->list[index], error);
        if (result)
            return result;
        if (spec->kind != RT_PROBE_TRACEPOINT)
            catalog->wants_files = true;
        else if ((result = rt_tracepoints_find(&catalog->sites, spec, shows_all, error)))
            return rt_fail(error, result, "--probe %s: %s", spec->text, error->message);
    }
    catalog->tracepoint_count = catalog->sites.count;
    return 0;
}

void rt_probe_catalog_free(struct rt_probe_catalog *catalog)
{
    for (size_t index = 0; index < catalog->spec_count; index++)
        rt_probe_spec_free(&catalog->specs[index]);
    for (size_t index = 0; index < catalog->file_count; index++) {
        struct rt_probe_file *file = catalog->files[index];
        rt_close(&file->fd);
        rt_free(file->path);
        rt_free(file->refusal);
        rt_free(file->caveat);
        rt_free(file);
    }
    rt_free(catalog->files);
    rt_map_free(&catalog->file_numbers);
    rt_probe_sites_free(&catalog->sites);
}

bool rt_probe_files_are_twins(const struct stat *one, const struct stat *other)
{
    /* An overlay has a device of its own, and may use an inode number's upper bits. */
    return (uint32_t)one->st_ino == (uint32_t)other->st_ino && one->st_size == other->st_size &&
           one->st_mtim.tv_sec == other->st_mtim.tv_sec && one->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

void rt_probe_file_guard(struct rt_probe_file *file)
{
    /* The signal that a writer raises is one that is ignored by default, and then none. */
    if (!file->is_leased && !fcntl(file->fd, F_SETSIG, SIGURG) && !fcntl(file->fd, F_SETLEASE, F_RDLCK)) {
        file->is_leased = true;
        fcntl(file->fd, F_SETOWN, 0);
    }
}

bool rt_probe_file_is_intact(const struct rt_probe_file *file)
{
    struct stat status;
    return file->fd >= 0 && (!file->is_leased || fcntl(file->fd, F_GETLEASE) == F_RDLCK) &&
           (fstat(file->fd, &status) || rt_probe_files_are_twins(&status, &file->status));
}

void rt_probe_file_retire(struct rt_probe_file *file)
{
    fcntl(file->fd, F_SETLEASE, F_UNLCK);
    rt_close(&file->fd);
}

static bool replaces_a_match(const struct rt_probe_catalog *catalog, size_t index,
                             const struct rt_probe_file *file)
{
    for (size_t each = 0; each < catalog->file_count; each++)
        if ((catalog->files[each]->matches & BIT(index)) &&
            strcmp(catalog->files[each]->path, file->path) == 0)
            return true;
    return false;
}

static bool means_file(const struct rt_probe_catalog *catalog, size_t index, const struct rt_probe_file *file,
                       const char *alias)
{
    const struct rt_probe_spec *spec = &catalog->specs[index];
    if (!spec->library)
        return spec->kind == RT_PROBE_USDT;
    if (rt_probe_spec_names_path(spec))
        return rt_probe_glob_matches(spec->library, file->path) ||
               rt_probe_files_are_twins(&catalog->named[index], &file->status) ||
               replaces_a_match(catalog, index, file);
    return rt_short_name_matches(spec->library, file->path) ||
           (alias && rt_short_name_matches(spec->library, alias));
}

static bool is_ruby_without_probes(const struct rt_probe_spec *spec, const struct rt_probe_file *file)
{
    return spec->kind == RT_PROBE_USDT && strcmp(spec->group, "ruby") == 0 &&
           rt_short_name_matches("ruby", file->path);
}

static void keep_first(struct rt_probe_catalog *catalog, char **kept, const struct rt_error *words)
{
    if (!*kept && !(*kept = rt_duplicate(words->message, strlen(words->message))))
        catalog->is_out_of_memory = true;
}

static void search_for(struct rt_probe_catalog *catalog, size_t index, struct rt_probe_binary *binary,
                       struct rt_probe_file *file)
{
    const struct rt_probe_spec *spec = &catalog->specs[index];
    struct rt_probe_finding finding = {0};
    struct rt_error error;
    size_t before = catalog->sites.count;
    if (spec->kind == RT_PROBE_USDT
            ? rt_probe_find_notes(binary, spec, &finding, &error)
            : rt_probe_find_functions(binary, spec, catalog->function_limit, &finding, &error)) {
        rt_probe_sites_cut(&catalog->sites, before);
        rt_error_set(&error, "--probe %s: %s", spec->text, error.message);
        keep_first(catalog, &file->refusal, &error);
        return;
    }
    bool may_match = finding.has_match || (spec->library && !rt_probe_glob_is_plain(spec->library));
    if (finding.has_unprobeable) {
        rt_error_set(&error,
                     "--probe %s leaves out functions of %s that are indirect (IFUNC), or begin with an "
                     "instruction that a uprobe might miss or run wrongly",
                     spec->text, file->path);
        keep_first(catalog, may_match ? &file->caveat : &file->refusal, &error);
    }
    if (*finding.copy) {
        rt_error_set(
            &error,
            "--probe %s misses the calls to copies that the compiler made, such as %s in %s. To probe "
            "those, whose arguments may differ, add a spec with '.*' after the function's name",
            spec->text, finding.copy, file->path);
        keep_first(catalog, may_match ? &file->caveat : &file->refusal, &error);
    }
    file->is_doubtful |= finding.is_doubtful;
    if (finding.has_match)
        file->matches |= BIT(index);
    else if (spec->library ? rt_probe_glob_is_plain(spec->library)
                           : (finding.has_group && rt_probe_glob_is_plain(spec->group)) ||
                                 is_ruby_without_probes(spec, file))
        file->near_misses |= BIT(index);
}

/* Marking holds sweeping, so pauses can be told only from all four edges. */
static void check_collector(struct rt_probe_site *sites, size_t count)
{
    unsigned edges = 1 << RT_GC_EDGE_NONE;
    for (size_t index = 0; index < count; index++)
        edges |= 1U << sites[index].plan.gc_edge;
    for (size_t index = 0; index < count && edges != (2 << RT_GC_SWEEP_ENDS) - 1; index++)
        sites[index].plan.gc_edge = RT_GC_EDGE_NONE;
}

/* The kernel has one uprobe at a place, and refuses it to whoever names another semaphore, or none. */
static void share_semaphores(struct rt_probe_site *sites, size_t count)
{
    for (const struct rt_probe_site *note = sites; note < sites + count; note++)
        for (size_t index = 0; note->semaphore && index < count; index++)
            if (sites[index].offset == note->offset)
                sites[index].semaphore = note->semaphore;
}

static void search(struct rt_probe_catalog *catalog, struct rt_probe_file *file, const char *alias, int root)
{
    struct rt_probe_binary binary = {file->path, root, &catalog->sites, catalog->sites.count};
    file->first_site = catalog->sites.count;
    bool is_open = rt_elf_file_open(&binary.elf, fcntl(file->fd, F_DUPFD_CLOEXEC, 0));
    /* A place gets one site of a kind, so the specs that name arguments go first. */
    for (int round = 0; is_open && round < 2; round++)
        for (size_t index = 0; index < catalog->spec_count; index++)
            if (catalog->specs[index].has_declaration == !round && means_file(catalog, index, file, alias))
                search_for(catalog, index, &binary, file);
    rt_probe_binary_close(&binary);
    file->site_count = catalog->sites.count - file->first_site;
    for (size_t index = file->first_site; index < catalog->sites.count; index++)
        catalog->sites.list[index].file = (uint32_t)catalog->file_count;
    if (!file->site_count) {
        rt_close(&file->fd);
        return;
    }
    check_collector(catalog->sites.list + file->first_site, file->site_count);
    share_semaphores(catalog->sites.list + file->first_site, file->site_count);
}

/* Returns its number plus 1, or 0. */
static uint32_t add(struct rt_probe_catalog *catalog, int fd, const char *path, const char *alias, int root)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status)) {
        rt_close(&fd);
        return 0;
    }
    const uint64_t identity[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                 (uint64_t)status.st_mtim.tv_sec, (uint64_t)status.st_mtim.tv_nsec};
    uint64_t key = rt_hash(identity, sizeof identity);
    uint32_t number = rt_map_get(&catalog->file_numbers, key);
    /* A retired file has sites, and no descriptor. */
    if (number && (!catalog->files[number - 1]->site_count || catalog->files[number - 1]->fd >= 0)) {
        rt_close(&fd);
        return number;
    }
    size_t length = strlen(path) - (rt_probe_glob_matches("*" DELETED, path) ? strlen(DELETED) : 0);
    char *copy = rt_duplicate(path, length);
    struct rt_probe_file *file = rt_allocate(1, sizeof *file);
    number = (uint32_t)catalog->file_count + 1;
    if (!copy || !file || RT_RESERVE(catalog->files, catalog->file_capacity, number) ||
        rt_map_put(&catalog->file_numbers, key, number)) {
        catalog->is_out_of_memory = true;
        rt_free(copy);
        rt_free(file);
        rt_close(&fd);
        return 0;
    }
    *file = (struct rt_probe_file){copy, status, fd};
    catalog->files[catalog->file_count++] = file;
    search(catalog, file, alias, root);
    return number;
}

struct rt_probe_file *rt_probe_catalog_add(struct rt_probe_catalog *catalog, int fd, const char *path,
                                           const char *alias, int root)
{
    uint32_t number = add(catalog, fd, path, alias, root);
    return number ? catalog->files[number - 1] : NULL;
}

struct scan {
    struct rt_probe_catalog *catalog;
    const struct rt_handle *process;
    int root;
    struct rt_map *known;
    void (*visit)(void *context, struct rt_probe_file *file);
    void *context;
};

static int take_mapping(void *context, const struct rt_mapping *mapping)
{
    const struct scan *scan = context;
    struct rt_probe_catalog *catalog = scan->catalog;
    if (!mapping->is_executable)
        return 0;
    uint64_t key = rt_hash(mapping->path, strlen(mapping->path)) ^ mapping->inode;
    uint32_t number = rt_map_get(scan->known, key);
    if (!number) {
        number = add(catalog, rt_mapping_open(mapping, scan->process), mapping->path, NULL, scan->root);
        catalog->is_out_of_memory |= number && rt_map_put(scan->known, key, number);
    }
    struct rt_probe_file *file = number ? catalog->files[number - 1] : NULL;
    if (file)
        file->is_used = true;
    if (file && file->site_count && scan->visit)
        scan->visit(scan->context, file);
    return 0;
}

int rt_probe_catalog_scan(struct rt_probe_catalog *catalog, const struct rt_handle *process,
                          struct rt_map *known, void (*visit)(void *context, struct rt_probe_file *file),
                          void *context)
{
    struct scan scan = {catalog, process, rt_root_open(process), known, visit, context};
    int result = rt_mappings_each(process, take_mapping, &scan);
    rt_close(&scan.root);
    return result;
}

uint64_t rt_probe_catalog_unmatched(const struct rt_probe_catalog *catalog, bool may_yet_match)
{
    uint64_t specs = 0;
    for (size_t index = 0; index < catalog->spec_count; index++) {
        const struct rt_probe_spec *spec = &catalog->specs[index];
        if (spec->kind != RT_PROBE_TRACEPOINT &&
            !(may_yet_match && rt_probe_spec_names_path(spec) && rt_probe_glob_is_plain(spec->library)))
            specs |= BIT(index);
    }
    for (size_t index = 0; index < catalog->file_count; index++) {
        const struct rt_probe_file *file = catalog->files[index];
        if (file->is_used)
            specs &= ~(file->matches | (may_yet_match ? file->near_misses : 0));
    }
    return specs;
}

static int explain_miss(const struct rt_probe_catalog *catalog, size_t index, struct rt_error *error)
{
    const struct rt_probe_spec *spec = &catalog->specs[index];
    const struct rt_probe_file *file = NULL;
    for (size_t each = 0; each < catalog->file_count; each++)
        if (catalog->files[each]->is_used && (catalog->files[each]->near_misses & BIT(index)))
            file = catalog->files[each];
    if (!file)
        return rt_fail(error, -ENOENT,
                       "--probe %s: %s is missing, or is no program or library for this processor",
                       spec->text, spec->library);
    if (spec->kind == RT_PROBE_FUNCTION)
        return rt_fail(error, -ENOENT,
                       "--probe %s: %s has no such function. One that isn't exported takes the file's debug "
                       "symbols, and one that is always inlined can't be probed",
                       spec->text, file->path);
    return rt_fail(error, -ENOENT, "--probe %s: %s has no such probe; --probe list shows what it has%s",
                   spec->text, file->path,
                   is_ruby_without_probes(spec, file)
                       ? ". A Ruby has probes only if it was built with --enable-dtrace; --trace works in any"
                       : "");
}

int rt_probe_catalog_judge(const struct rt_probe_catalog *catalog, struct rt_error *error)
{
    if (catalog->is_out_of_memory)
        return rt_fail_memory(error);
    for (size_t index = 0; index < catalog->file_count; index++)
        if (catalog->files[index]->is_used && catalog->files[index]->refusal)
            return rt_fail(error, -EINVAL, "%s", catalog->files[index]->refusal);
    uint64_t hopeless =
        rt_probe_catalog_unmatched(catalog, false) & ~rt_probe_catalog_unmatched(catalog, true);
    for (size_t index = 0; index < catalog->spec_count; index++)
        if (hopeless & BIT(index))
            return explain_miss(catalog, index, error);
    return 0;
}
