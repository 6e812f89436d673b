#include "tree_json.h"

#include "budget.h"
#include "converter.h"
#include "escape.h"
#include "simplify.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void rt_function_list_free(struct rt_function_list *list)
{
    rt_free(list->locations);
    rt_map_free(&list->positions);
    *list = (struct rt_function_list){0};
}

uint32_t rt_function_list_add(struct rt_function_list *list, uint32_t location)
{
    uint32_t position = rt_map_get(&list->positions, location);
    if (position)
        return position - 1;
    if (RT_RESERVE(list->locations, list->capacity, list->count + 1) ||
        rt_map_put(&list->positions, location, (uint32_t)list->count + 1)) {
        list->failed = true;
        return 0;
    }
    list->locations[list->count] = location;
    return (uint32_t)list->count++;
}

/* The page calls "app" your code. rtrace's own library isn't, and code without a file may not be. */
static const char *category_of(const struct rt_names *names, const struct rt_function *function)
{
    static const char *const library[] = {"/rtrace.rb", "/rtrace/rack.rb", "/rtrace/boot.rb",
                                          "/rtrace/recorder.rb"};
    if (function->category != RT_CATEGORY_APP)
        return rt_category_name(function->category);
    struct rt_text file = rt_names_text(names, function->file);
    for (size_t index = 0; index < RT_COUNT(library); index++) {
        size_t size = strlen(library[index]);
        if (file.size >= size && memcmp(file.bytes + file.size - size, library[index], size) == 0)
            return rt_category_name(RT_CATEGORY_GEM);
    }
    return file.size ? rt_category_name(RT_CATEGORY_APP) : "unplaced";
}

void rt_json_functions(struct rt_buffer *out, const struct rt_analysis *analysis,
                       const struct rt_function_list *list)
{
    enum {
        NAME,
        PATH,
        LINE,
        CATEGORY,
        COLUMN_COUNT
    };
    static const char *const openings[] = {"{\"name\":[", "],\"file\":[", "],\"line\":[", "],\"category\":["};
    const struct rt_names *names = &analysis->names;
    struct rt_buffer label = {0};
    for (int column = 0; column < COLUMN_COUNT; column++) {
        rt_buffer_put_string(out, openings[column]);
        for (size_t index = 0; index < list->count; index++) {
            const struct rt_location *location = &names->locations[list->locations[index]];
            const struct rt_function *function = &names->functions[location->function];
            rt_buffer_put_string(out, index ? "," : "");
            if (column == NAME) {
                rt_analysis_label(analysis, list->locations[index], &label);
                rt_escape_json(out, label.bytes, label.size);
            } else if (column == PATH) {
                rt_put_json_string(out, names, location->file);
            } else if (column == LINE) {
                rt_buffer_printf(out, "%" PRId32, location->line ? location->line : function->line);
            } else {
                rt_buffer_printf(out, "\"%s\"", category_of(names, function));
            }
        }
    }
    rt_buffer_put_string(out, "]}");
    out->failed |= label.failed || list->failed;
    rt_buffer_free(&label);
}

bool rt_profile_is_timed(enum rt_profile_kind kind)
{
    return kind != RT_PROFILE_RETAINED && kind != RT_PROFILE_LEAKED;
}

void rt_json_profile_type(struct rt_buffer *out, enum rt_profile_kind kind, bool is_timed)
{
    const struct rt_profile_type *type = rt_profile_type(kind);
    rt_buffer_printf(out, "{\"name\":\"%s\",\"title\":\"%s\",\"unit\":\"%s\",\"timed\":%s}", type->name,
                     type->title, rt_unit_name(type->unit), is_timed ? "true" : "false");
}

/* The rows, or the nodes if those are more; half of either, since they cost less than a stack. */
static int measure(const struct rt_analysis *analysis, size_t *size)
{
    uint32_t *numbers = rt_number_nodes(analysis);
    if (!numbers)
        return -ENOMEM;
    size_t nodes = 0;
    for (uint32_t node = 1; node < analysis->stacks.count; node++)
        nodes += numbers[node] != 0;
    rt_free(numbers);
    *size = RT_MAX(nodes, analysis->profile.row_count) / 2;
    return 0;
}

int rt_fit_profile(struct rt_analysis *analysis, size_t most, uint32_t *replacements, struct rt_buffer *note)
{
    struct rt_profile *profile = &analysis->profile;
    size_t size = 0;
    int result = most ? measure(analysis, &size) : 0;
    if (result || !most || RT_MAX(size, profile->row_count) <= most)
        return result;
    /* Otherwise a few stacks in very many threads would never fit, and all be merged. */
    if (profile->by_thread)
        result = rt_profile_select(profile, &analysis->summary, false);
    size_t stacks = (size_t)((double)profile->row_count * (double)most / (double)RT_MAX(size, 1));
    struct rt_size_limit limit = {RT_MAX(RT_MIN(stacks, most), most / 10), UINT64_MAX};
    size_t shortened = 0;
    if (!result && profile->row_count > limit.stacks)
        result = rt_simplify_mapping(analysis, limit, replacements, &shortened);
    if (shortened)
        rt_buffer_printf(
            note,
            "The middle of %s light stacks is [merged]. The total and every self value are exact, "
            "but a function's total may be too low.",
            rt_format_count(shortened).text);
    return result;
}

uint32_t *rt_number_nodes(const struct rt_analysis *analysis)
{
    const struct rt_stacks *stacks = &analysis->stacks;
    uint32_t *numbers = rt_allocate(stacks->count, sizeof *numbers);
    if (!numbers)
        return NULL;
    for (size_t index = 0; index < analysis->profile.row_count; index++)
        for (uint32_t node = analysis->profile.rows[index].stack; node && !numbers[node];
             node = stacks->nodes[node].parent)
            numbers[node] = 1;
    for (uint32_t node = 1, count = 0; node < stacks->count; node++)
        numbers[node] = numbers[node] ? ++count : 0;
    return numbers;
}

/* Appends the members `parent`, `function` and `functions`. */
static void put_nodes(struct rt_buffer *out, const struct rt_analysis *analysis, const uint32_t *numbers)
{
    const struct rt_stacks *stacks = &analysis->stacks;
    struct rt_function_list list = {0};
    for (int is_parent = 1; is_parent >= 0; is_parent--) {
        rt_buffer_put_string(out, is_parent ? "\"parent\":[-1" : "],\"function\":[-1");
        for (uint32_t node = 1; node < stacks->count; node++) {
            if (!numbers[node])
                continue;
            rt_buffer_put_byte(out, ',');
            rt_put_number(out, is_parent ? numbers[stacks->nodes[node].parent]
                                         : rt_function_list_add(&list, stacks->nodes[node].location));
        }
    }
    rt_buffer_put_string(out, "],\"functions\":");
    rt_json_functions(out, analysis, &list);
    rt_function_list_free(&list);
}

static void put_note(struct rt_buffer *out, struct rt_buffer *note)
{
    rt_buffer_printf(out, ",\"note\":\"%s\"}", rt_buffer_string(note));
    out->failed |= note->failed;
}

int rt_json_profile(struct rt_buffer *out, struct rt_analysis *analysis, const uint64_t *range, size_t most)
{
    const struct rt_profile *profile = &analysis->profile;
    struct rt_buffer note = {0};
    int result = rt_fit_profile(analysis, most, NULL, &note);
    uint32_t *numbers = result ? NULL : rt_number_nodes(analysis);
    uint64_t *selves = numbers ? rt_allocate(analysis->stacks.count, sizeof *selves) : NULL;
    if (selves) {
        for (size_t index = 0; index < profile->row_count; index++)
            selves[profile->rows[index].stack] += profile->rows[index].value;
        if (range)
            rt_buffer_printf(out, "{\"range\":[%" PRIu64 ",%" PRIu64 "],", range[0], range[1]);
        else
            rt_buffer_put_string(out, "{\"range\":null,");
        rt_buffer_printf(out, "\"total\":%" PRIu64 ",\"count\":%" PRIu64 ",", profile->total, profile->count);
        put_nodes(out, analysis, numbers);
        for (uint32_t node = 0; node < analysis->stacks.count; node++) {
            if (node && !numbers[node])
                continue;
            rt_buffer_put_string(out, node ? "," : ",\"self\":[");
            rt_put_number(out, selves[node]);
        }
        rt_buffer_put_byte(out, ']');
        put_note(out, &note);
    }
    if (!result && !selves)
        result = -ENOMEM;
    rt_free(selves);
    rt_free(numbers);
    rt_buffer_free(&note);
    return result;
}

/* As rt-analyze diff prints it. */
static void put_mean(struct rt_buffer *out, const char *before, double value)
{
    rt_buffer_put_string(out, before);
    rt_buffer_printf(out, value == floor(value) ? "%.0f" : "%.12g", value);
}

static void put_regression(struct rt_buffer *out, const char *before, struct rt_text name,
                           const struct rt_change_estimate *estimate)
{
    rt_buffer_printf(out, "%s{\"name\":", before);
    rt_escape_json(out, name.bytes, name.size);
    put_mean(out, ",\"base\":", estimate->per_run[RT_BASE]);
    put_mean(out, ",\"new\":", estimate->per_run[RT_NEW]);
    rt_buffer_put_byte(out, '}');
}

static void put_verdict(struct rt_buffer *out, const struct rt_comparison *comparison)
{
    const struct rt_names *names = &comparison->matching.merged->names;
    const struct rt_buffer *reasons = &comparison->reasons;
    rt_buffer_printf(out, ",\"verdict\":\"%s\",\"reasons\":[", rt_verdict_name(comparison->verdict));
    for (size_t at = 0, size; at < reasons->size; at += size + 1) {
        const char *end = memchr(reasons->bytes + at, '\n', reasons->size - at);
        size = end ? (size_t)(end - reasons->bytes) - at : reasons->size - at;
        rt_buffer_put_string(out, at ? "," : "");
        rt_escape_json(out, reasons->bytes + at, size);
    }
    rt_buffer_put_string(out, "],\"regressions\":[");
    for (size_t index = 0; index < comparison->regression_count; index++) {
        const struct rt_function_change *change = &comparison->functions[index];
        put_regression(out, index ? "," : "",
                       rt_names_text(names, rt_names_function_at(names, change->location)->name),
                       &change->self);
    }
    if (comparison->total_regressed && !comparison->regression_count)
        put_regression(out, "", rt_text_of("[total]"), &comparison->total);
    rt_buffer_put_byte(out, ']');
}

/* The merged profile gets both sides' rows, so that what is heavy on either stays whole. */
static int load_both_sides(struct rt_comparison *comparison)
{
    struct rt_analysis *merged = comparison->matching.merged;
    merged->merged = rt_names_add_marker(&merged->names, "[merged]", RT_CATEGORY_OTHER);
    rt_profile_clear(&merged->profile);
    merged->profile.by_thread = false;
    int result = merged->merged ? 0 : -ENOMEM;
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        const struct rt_evidence *evidence = &comparison->sides[side];
        const struct rt_profile *profile = &evidence->analysis->profile;
        for (size_t index = 0; !result && index < profile->row_count; index++) {
            const struct rt_row *row = &profile->rows[index];
            if (rt_evidence_run_of(evidence, row))
                result = rt_profile_add(&merged->profile,
                                        &(struct rt_row){comparison->matching.nodes[side][row->stack],
                                                         .value = row->value / evidence->run_count / 2});
        }
    }
    return result;
}

static void put_side(struct rt_buffer *out, const struct rt_comparison *comparison, enum rt_side side,
                     const uint32_t *replacements, const uint32_t *numbers)
{
    const struct rt_evidence *evidence = &comparison->sides[side];
    const struct rt_profile *profile = &evidence->analysis->profile;
    uint32_t node_count = comparison->matching.merged->stacks.count;
    uint64_t *sums = rt_allocate(node_count, sizeof *sums);
    for (size_t index = 0; sums && index < profile->row_count; index++) {
        uint32_t node = comparison->matching.nodes[side][profile->rows[index].stack];
        if (rt_evidence_run_of(evidence, &profile->rows[index]))
            sums[replacements[node] ? replacements[node] : node] += profile->rows[index].value;
    }
    for (uint32_t node = 0; sums && node < node_count; node++)
        if (!node || numbers[node])
            put_mean(out, node ? "," : "[", (double)sums[node] / (double)RT_MAX(evidence->run_count, 1));
    rt_buffer_put_byte(out, ']');
    out->failed |= !sums;
    rt_free(sums);
}

int rt_json_comparison(struct rt_buffer *out, struct rt_comparison *comparison, size_t most)
{
    struct rt_analysis *merged = comparison->matching.merged;
    const struct rt_evidence *new = &comparison->sides[RT_NEW];
    struct rt_buffer note = {0};
    uint32_t *replacements = rt_allocate(merged->stacks.count, sizeof *replacements);
    int result = replacements ? load_both_sides(comparison) : -ENOMEM;
    if (!result)
        result = rt_fit_profile(merged, most, replacements, &note);
    uint32_t *numbers = result ? NULL : rt_number_nodes(merged);
    if (numbers) {
        struct rt_text title = rt_conversion_title(
            &(struct rt_conversion){(struct rt_analysis *)comparison->sides[RT_BASE].analysis});
        rt_buffer_put_string(out, "{\"baseTitle\":");
        rt_escape_json(out, title.bytes, title.size);
        rt_buffer_put_string(out, ",\"type\":");
        rt_json_profile_type(out, new->analysis->profile.kind, false);
        put_verdict(out, comparison);
        put_mean(out, ",\"profile\":{\"range\":null,\"total\":",
                 new->sum.total / (double)RT_MAX(new->run_count, 1));
        put_mean(out, ",\"count\":", round(new->sum.count / (double)RT_MAX(new->run_count, 1)));
        rt_buffer_put_byte(out, ',');
        put_nodes(out, merged, numbers);
        rt_buffer_put_string(out, ",\"self\":");
        put_side(out, comparison, RT_NEW, replacements, numbers);
        put_note(out, &note);
        rt_buffer_put_string(out, ",\"baseSelf\":");
        put_side(out, comparison, RT_BASE, replacements, numbers);
        rt_buffer_put_byte(out, '}');
    }
    if (!result && !numbers)
        result = -ENOMEM;
    rt_free(numbers);
    rt_free(replacements);
    rt_buffer_free(&note);
    return result;
}
