#include "answers.h"
#include "budget.h"
#include "converter.h"
#include "fail.h"
#include "sink.h"

#include <inttypes.h>
#include <stdlib.h>

struct listed_lane {
    struct rt_lane lane;
    uint32_t id;
};

struct gathering {
    struct rt_view *view;
    struct rt_view_status status;
    struct rt_analysis *analyses[RT_PASS_COUNT];
    struct rt_analysis finished; /* a shallow copy of the first, as if it had */
    struct rt_layout layout;
    struct listed_lane *listed;
    struct rt_lane *lanes;
    size_t lane_count;
    struct rt_buffer warnings;
};

static void list_lanes_of(struct gathering *gathering, int pass)
{
    const struct rt_kept_lanes *kept = &gathering->view->passes[pass].lanes;
    const struct rt_names *names = &gathering->analyses[pass]->names;
    const struct rt_layout *layout = &gathering->layout;
    for (size_t index = 0; index < kept->count; index++) {
        const struct rt_kept_lane *lane = &kept->lanes[index];
        uint32_t depth = rt_kept_lanes_depth(kept, lane);
        if (!depth || lane->thread >= layout->thread_count || !layout->threads[lane->thread].selected)
            continue;
        const char *counter =
            lane->counter ? rt_names_text(names, rt_names_function_at(names, lane->counter)->name).bytes
                          : NULL;
        gathering->listed[gathering->lane_count++] = (struct listed_lane){
            {lane->thread, lane->kind, lane->number, depth, counter}, rt_lane_id(pass, index)};
    }
}

static int list_lanes(struct gathering *gathering)
{
    size_t most = 0;
    for (int pass = 0; pass < RT_PASS_COUNT; pass++) {
        if (rt_kept_lanes_catch_up(&gathering->view->passes[pass].lanes))
            return -ENOMEM;
        most += gathering->view->passes[pass].lanes.count;
    }
    gathering->listed = rt_allocate(most, sizeof *gathering->listed);
    gathering->lanes = rt_allocate(most, sizeof *gathering->lanes);
    if (!gathering->listed || !gathering->lanes)
        return -ENOMEM;
    for (int pass = 0; pass < RT_PASS_COUNT; pass++)
        list_lanes_of(gathering, pass);
    qsort(gathering->listed, gathering->lane_count, sizeof *gathering->listed, rt_compare_lanes);
    for (size_t index = 0; index < gathering->lane_count; index++)
        gathering->lanes[index] = gathering->listed[index].lane;
    return 0;
}

static struct rt_pause_sum sum_pauses(const struct gathering *gathering)
{
    const struct rt_replay *replay = gathering->view->passes[RT_PASS_WALL].lanes.sink.replay;
    struct rt_pause_sum sum = gathering->finished.pauses.all;
    size_t count = replay ? RT_MIN(replay->pause_capacity, gathering->layout.thread_count) : 0;
    for (size_t owner = 0; owner < count; owner++) {
        const struct rt_pause_sum *own = &replay->pauses[owner].all;
        if (!gathering->layout.threads[owner].selected)
            continue;
        sum.cycles += own->cycles;
        sum.major_cycles += own->major_cycles;
        sum.time = rt_add_capped(sum.time, own->time);
    }
    return sum;
}

static void gather_warnings(struct gathering *gathering)
{
    const struct rt_kept_lanes *wall = &gathering->view->passes[RT_PASS_WALL].lanes;
    struct rt_buffer *out = &gathering->warnings;
    if (gathering->status.trouble)
        rt_buffer_printf(out, "%s\n", gathering->status.trouble);
    if (rt_kept_lanes_have_dropped(wall) ||
        rt_kept_lanes_have_dropped(&gathering->view->passes[RT_PASS_CALLS].lanes))
        rt_buffer_put_string(out,
                             "The timeline's earlier part lacks its finest detail, to fit in --max-index. "
                             "Allow more, or choose a part with --since and --until. Profiles are whole.\n");
    if (wall->crowded_out)
        rt_buffer_printf(out, "The timeline lacks %s spans that overlap %s others.\n",
                         rt_format_count(wall->crowded_out).text, rt_format_count(RT_SPAN_TRACKS).text);
    if (gathering->finished.spans_without_begin)
        rt_buffer_printf(out, "Left out %s spans whose beginning isn't in the capture.\n",
                         rt_format_count(gathering->finished.spans_without_begin).text);
}

static enum rt_profile_kind first_profile(const struct gathering *gathering)
{
    enum rt_profile_kind usual = gathering->analyses[RT_PASS_CALLS]->profile.kind;
    enum rt_profile_kind asked = gathering->view->selection.profile;
    return asked ? asked : usual ? usual : RT_PROFILE_CPU;
}

static void put_answer(struct gathering *gathering, struct rt_buffer *out)
{
    const struct rt_layout *layout = &gathering->layout;
    struct rt_pause_sum pauses = sum_pauses(gathering);
    bool is_untimed[RT_PROFILE_KIND_COUNT];
    for (int kind = 0; kind < RT_PROFILE_KIND_COUNT; kind++)
        is_untimed[kind] = gathering->finished.summary.amounts[kind].untimed;
    struct rt_overview overview = {.analysis = &gathering->finished,
                                   .first_profile = first_profile(gathering),
                                   .is_untimed = is_untimed,
                                   .title =
                                       rt_conversion_title(&(struct rt_conversion){&gathering->finished}),
                                   .is_live = gathering->status.is_live,
                                   .lanes = gathering->lanes,
                                   .lane_count = gathering->lane_count,
                                   .pauses = gathering->finished.traces_gc ? &pauses : NULL,
                                   .warnings = &gathering->warnings,
                                   .comparison = gathering->view->comparison};
    if (layout->run_count) {
        const struct rt_run_layout *last = &layout->runs[layout->run_count - 1];
        overview.begin = rt_place_of(layout->runs, layout->runs->begin);
        overview.end = rt_place_of(last, last->end);
    }
    rt_buffer_put_string(out, "{\"overview\":");
    rt_json_overview(out, &overview);
    rt_buffer_put_string(out, ",\"laneIds\":[");
    for (size_t index = 0; index < gathering->lane_count; index++)
        rt_buffer_printf(out, "%s%" PRIu32, index ? "," : "", gathering->listed[index].id);
    rt_buffer_put_string(out, "],\"threadIds\":[");
    for (size_t index = 0, count = 0; index < layout->thread_count; index++)
        if (layout->threads[index].selected)
            rt_buffer_printf(out, "%s%zu", count++ ? "," : "", index);
    rt_buffer_put_string(out, "]}");
    out->failed |= gathering->warnings.failed;
}

static int gather(struct gathering *gathering, struct rt_buffer *out, struct rt_error *error)
{
    if (gathering->analyses[RT_PASS_WALL])
        gathering->finished = *gathering->analyses[RT_PASS_WALL];
    int result = rt_layout_make(&gathering->layout, gathering->analyses, &gathering->finished.summary, error);
    if (result)
        return result;
    if (list_lanes(gathering))
        return rt_fail_memory(error);
    rt_analysis_list_recorded(&gathering->finished);
    if (gathering->status.is_live && !gathering->finished.summary.damage_count)
        rt_summary_add_damage(&gathering->finished.summary, "", &(struct rt_damage){RT_DAMAGE_UNFINISHED});
    gather_warnings(gathering);
    put_answer(gathering, out);
    return 0;
}

int rt_answer_overview(struct rt_view *view, const struct rt_question *question, struct rt_buffer *out,
                       struct rt_error *error)
{
    (void)question;
    /* The status comes first, so that what is said to be over is. */
    struct gathering gathering = {view, rt_view_status(view)};
    for (int pass = 0; pass < RT_PASS_COUNT; pass++)
        gathering.analyses[pass] = rt_pass_lock(&view->passes[pass]);
    int result = gather(&gathering, out, error);
    for (int pass = 0; pass < RT_PASS_COUNT; pass++)
        rt_pass_unlock(&view->passes[pass]);
    rt_free(gathering.finished.summary.processes);
    rt_layout_free(&gathering.layout);
    rt_free(gathering.listed);
    rt_free(gathering.lanes);
    rt_buffer_free(&gathering.warnings);
    return result;
}
