/* A profile in the pack, as page/embedded_profile.js reads it: its functions, its tree and its parts. */
#include "budget.h"
#include "embedding.h"
#include "tree_json.h"

#include <inttypes.h>

struct pieces {
    uint32_t functions;
    uint32_t nodes;
    uint32_t parts;
};

static int put_tree(struct rt_embedding *embedding, const struct rt_analysis *analysis,
                    const uint32_t *numbers, const struct pieces *pieces)
{
    struct rt_function_list list = {0};
    struct rt_pack_table table = {&embedding->pack, pieces->nodes, 2};
    int result = 0;
    for (uint32_t id = 1; !result && id < analysis->stacks.count; id++) {
        const struct rt_node *node = &analysis->stacks.nodes[id];
        if (numbers[id])
            result = rt_pack_add_row(&table, (uint64_t[]){numbers[id] - numbers[node->parent],
                                                          rt_function_list_add(&list, node->location)});
    }
    result = rt_pack_close_table(&table, result);
    rt_json_functions(&embedding->json, analysis, &list);
    rt_function_list_free(&list);
    return result ? result : rt_pack_put(&embedding->pack, pieces->functions, &embedding->json);
}

static int put_parts(struct rt_embedding *embedding, const struct rt_parts *parts, const uint32_t *numbers,
                     uint32_t piece)
{
    struct rt_pack_table table = {&embedding->pack, piece, 6};
    uint64_t unit = parts->step ? parts->step : 1;
    struct rt_part last = {0};
    int result = 0;
    for (size_t index = 0; !result && index < parts->count; last = parts->items[index++]) {
        const struct rt_part *part = &parts->items[index];
        uint64_t length = part->end - part->begin;
        result = rt_pack_add_row(
            &table, (uint64_t[]){part->thread, rt_pack_difference(numbers[part->stack], numbers[last.stack]),
                                 rt_pack_difference(part->begin / unit, last.end / unit), length,
                                 length ? part->value != 0 : part->value, part->count});
    }
    return rt_pack_close_table(&table, result);
}

/* Whether all of the profile has its place in time. */
static bool is_timed(const struct rt_analysis *analysis, const struct rt_parts *parts)
{
    uint64_t total = 0;
    for (size_t index = 0; index < parts->count; index++)
        total += parts->items[index].value;
    return rt_profile_is_timed(analysis->profile.kind) &&
           !analysis->summary.amounts[analysis->profile.kind].untimed && total == analysis->profile.total;
}

static int take_rows(const struct rt_profile *profile, struct rt_parts *parts)
{
    rt_parts_free(parts);
    parts->limit = 0;
    int result = 0;
    for (size_t index = 0; !result && index < profile->row_count; index++)
        result = rt_parts_note(parts, &profile->rows[index], 0, 0);
    return result;
}

static void list_profile(struct rt_embedding *embedding, enum rt_profile_kind kind,
                         const struct rt_parts *parts, const struct pieces *pieces, const char *note)
{
    const char *counting = parts->spreads_counts ? "spread" : kind == RT_PROFILE_SPANS ? "overlap" : "begin";
    rt_buffer_printf(
        &embedding->profiles,
        "%s\"%s\":{\"functions\":%" PRIu32 ",\"nodes\":%" PRIu32 ",\"parts\":%" PRIu32 ",\"step\":%" PRIu64
        ",\"counting\":\"%s\",\"isCount\":%s,\"note\":\"%s\"}",
        embedding->profiles.size ? "," : "", rt_profile_type(kind)->name, pieces->functions, pieces->nodes,
        pieces->parts, parts->step, counting,
        kind == RT_PROFILE_CALL_COUNT && rt_calls_give_counts(embedding->summary) ? "true" : "false", note);
}

static int put_profile(struct rt_embedding *embedding, const struct rt_analysis *analysis,
                       const struct rt_parts *parts, const char *note)
{
    enum rt_profile_kind kind = analysis->profile.kind;
    struct pieces pieces;
    pieces.functions = rt_pack_new_piece(&embedding->pack);
    pieces.nodes = rt_pack_new_piece(&embedding->pack);
    pieces.parts = rt_pack_new_piece(&embedding->pack);
    uint32_t *numbers = rt_number_nodes(analysis);
    int result = numbers ? put_tree(embedding, analysis, numbers, &pieces) : -ENOMEM;
    if (!result)
        result = put_parts(embedding, parts, numbers, pieces.parts);
    rt_free(numbers);
    list_profile(embedding, kind, parts, &pieces, note);
    if (kind == RT_PROFILE_CALLS && rt_calls_give_counts(embedding->summary))
        list_profile(embedding, RT_PROFILE_CALL_COUNT, parts, &pieces, note);

    const char *name = kind == RT_PROFILE_CALLS ? "calls and call-count" : rt_profile_type(kind)->name;
    if (*note)
        rt_embedding_note(embedding, "merged the middle of the lightest stacks in %s", name);
    if (parts->step)
        rt_embedding_note(embedding, "ranges in %s widen to multiples of %s", name,
                          rt_format_duration(parts->step).text);
    return result;
}

int rt_embed_profile(struct rt_embedding *embedding, struct rt_analysis *analysis, struct rt_parts *parts)
{
    struct rt_buffer note = {0};
    uint32_t *replacements = rt_allocate(analysis->stacks.count, sizeof *replacements);
    int result = replacements ? 0 : -ENOMEM;
    if (!result && !is_timed(analysis, parts)) {
        embedding->is_untimed[analysis->profile.kind] = true;
        result = take_rows(&analysis->profile, parts);
    }
    if (!result)
        result =
            rt_fit_profile(analysis, embedding->conversion->full ? 0 : RT_VIEWER_STACKS, replacements, &note);
    if (!result) {
        rt_parts_finish(parts, replacements);
        result = put_profile(embedding, analysis, parts, rt_buffer_string(&note));
    }
    if (!result && note.failed)
        result = -ENOMEM;
    rt_free(replacements);
    rt_buffer_free(&note);
    return result;
}
