#include "evidence.h"

#include "budget.h"
#include "fail.h"
#include "traced.h"
#include "units.h"

#include <string.h>

#define FEWEST_SAMPLES 250
#define MOST_LOST_SHARE 0.05
#define MOST_NAMELESS_SHARE 0.5
#define LONGEST_LIST 8192

static const char *const side_names[RT_SIDE_COUNT] = {"the base", "the new capture"};

/* A fact from the recorder, or NULL. */
static const char *fact_of(const struct rt_analysis *analysis, const char *key)
{
    for (size_t index = 0; index < analysis->summary.meta_count; index++) {
        const struct rt_meta_summary *pair = &analysis->summary.meta[index];
        if (pair->scope == RT_META_SYSTEM &&
            strcmp(rt_names_text(&analysis->names, pair->key).bytes, key) == 0)
            return rt_names_text(&analysis->names, pair->value).bytes;
    }
    return NULL;
}

/* What follows the next word that starts with `name`, or NULL. */
static const char *after_option(const char *options, const char *name)
{
    for (const char *at = options; at && *at; at += strcspn(at, " "), at += strspn(at, " "))
        if (strncmp(at, name, strlen(name)) == 0)
            return at + strlen(name) + strspn(at + strlen(name), " =");
    return NULL;
}

static bool is_excerpt(const struct rt_analysis *analysis)
{
    static const char *const partial[] = {"--pid", "-p", "-qp", "-vp", "--last"};
    for (size_t index = 0; index < RT_COUNT(partial); index++)
        if (after_option(fact_of(analysis, "options"), partial[index]))
            return true;
    /* Of its pieces, a whole run has one that starts with the clock and one that ends with the program. */
    bool has_start = false;
    bool has_exit = false;
    for (size_t index = 0; index < analysis->summary.run_count; index++) {
        const struct rt_run_summary *piece = &analysis->summary.runs[index];
        has_start |= piece->start == 0;
        has_exit |= strcmp(rt_names_text(&analysis->names, piece->end_reason).bytes, "exit") == 0;
    }
    return fact_of(analysis, "recorder") && !(has_start && has_exit);
}

/* Pieces with one id are one run, wherever they stand. A piece that comes twice is no more evidence. */
static int list_runs(struct rt_evidence *evidence, struct rt_interner *ids, struct rt_map *pieces)
{
    const struct rt_summary *summary = &evidence->analysis->summary;
    for (size_t index = 0; index < summary->run_count; index++) {
        struct rt_run_summary *piece = &summary->runs[index];
        uint32_t position = rt_interner_add(ids, piece->id, sizeof piece->id);
        if (!position || position > RT_MOST_COMPARED_RUNS)
            return position ? -E2BIG : -ENOMEM;
        uint64_t key = piece->start * RT_MOST_COMPARED_RUNS + position;
        if (rt_map_get(pieces, key))
            continue;
        if (rt_map_put(pieces, key, 1))
            return -ENOMEM;
        uint64_t duration = rt_summary_selected_duration(&(struct rt_summary){.runs = piece, .run_count = 1},
                                                         &evidence->analysis->selection);
        evidence->positions[index] = position;
        evidence->runs[position - 1].began = piece->origin_unix;
        evidence->runs[position - 1].seconds += (double)duration / RT_SECOND;
    }
    evidence->run_count = ids->count;
    return 0;
}

static void add_up(struct rt_evidence *evidence)
{
    const struct rt_analysis *analysis = evidence->analysis;
    for (size_t index = 0; index < analysis->profile.row_count; index++) {
        const struct rt_row *row = &analysis->profile.rows[index];
        uint32_t position = rt_evidence_run_of(evidence, row);
        if (position) {
            evidence->runs[position - 1].total += (double)row->value;
            evidence->runs[position - 1].count += (double)row->count;
        }
    }
    for (size_t index = 0; index < analysis->requests.count; index++) {
        const struct rt_thread_summary *thread =
            &analysis->summary.threads[analysis->requests.items[index].id];
        if (thread->selected && evidence->positions[thread->run])
            evidence->runs[evidence->positions[thread->run] - 1].requests +=
                (double)analysis->requests.items[index].count;
    }
    for (size_t index = 0; index < evidence->run_count; index++) {
        evidence->sum.seconds += evidence->runs[index].seconds;
        evidence->sum.total += evidence->runs[index].total;
        evidence->sum.count += evidence->runs[index].count;
        evidence->sum.requests += evidence->runs[index].requests;
    }
}

int rt_evidence_gather(struct rt_evidence *evidence, const struct rt_analysis *analysis,
                       struct rt_error *error)
{
    size_t count = analysis->summary.run_count + 1;
    *evidence = (struct rt_evidence){.analysis = analysis,
                                     .runs = rt_allocate(count, sizeof *evidence->runs),
                                     .positions = rt_allocate(count, sizeof *evidence->positions),
                                     .is_excerpt = is_excerpt(analysis)};
    struct rt_interner ids = {0};
    struct rt_map pieces = {0};
    int result = evidence->runs && evidence->positions ? list_runs(evidence, &ids, &pieces) : -ENOMEM;
    rt_interner_free(&ids);
    rt_map_free(&pieces);
    if (result == -E2BIG)
        return rt_fail(error, result, "a side may have %d runs at most; join fewer captures",
                       RT_MOST_COMPARED_RUNS);
    if (result)
        return rt_fail_memory(error);
    add_up(evidence);
    /* A capture that is damaged all through has no run. It is compared as one in which nothing happened. */
    evidence->run_count = RT_MAX(evidence->run_count, 1);
    return 0;
}

void rt_evidence_free(struct rt_evidence *evidence)
{
    rt_free(evidence->runs);
    rt_free(evidence->positions);
    *evidence = (struct rt_evidence){0};
}

static const struct rt_profile_type *type_of(const struct rt_evidence *evidence)
{
    return rt_profile_type(evidence->analysis->profile.kind);
}

bool rt_evidence_is_exact(const struct rt_evidence *evidence)
{
    const struct rt_profile *profile = &evidence->analysis->profile;
    if (rt_summary_imports(&evidence->analysis->summary, profile->kind))
        return false;
    if (type_of(evidence)->origin == RT_FROM_BLOCKS)
        return !evidence->analysis->is_estimated;
    return type_of(evidence)->unit == RT_UNIT_COUNT && profile->total == profile->count;
}

/* A sample whose stack couldn't be read takes nothing from a profile of traced events. Hits have a buffer of
 * their own, and one without its stack still counts for its name. */
static bool is_harmless(struct rt_text reason, enum rt_origin origin)
{
    if (rt_text_is(reason, RT_HITS_WITHOUT_STACK))
        return true;
    if (rt_text_lists(rt_text_of(RT_HITS_DROPPED "," RT_HITS_MISSED), reason))
        return origin != RT_FROM_HITS;
    if (rt_text_lists(rt_text_of("ring_full,recorder_stalled,trace_ring_full,gc_in_other_ractors"), reason))
        return origin == RT_FROM_HITS;
    return origin != RT_FROM_SAMPLES &&
           rt_text_lists(rt_text_of("unreadable_stack,code_gone,short_threads,short_processes"), reason);
}

static double count_lost(const struct rt_evidence *evidence)
{
    const struct rt_analysis *analysis = evidence->analysis;
    double lost = 0;
    for (size_t index = 0; index < analysis->summary.lost.count; index++) {
        const struct rt_tally *tally = &analysis->summary.lost.items[index];
        if (!is_harmless(rt_names_text(&analysis->names, (uint32_t)tally->id), type_of(evidence)->origin))
            lost += (double)tally->count;
    }
    return lost;
}

static double nameless_share(const struct rt_analysis *analysis)
{
    double nameless = 0;
    for (size_t index = 0; index < analysis->profile.row_count; index++) {
        const struct rt_row *row = &analysis->profile.rows[index];
        uint32_t leaf = analysis->stacks.nodes[row->stack].location;
        const char *name =
            rt_names_text(&analysis->names, leaf ? rt_names_function_at(&analysis->names, leaf)->name : 0)
                .bytes;
        if (strcmp(name, "[unknown]") == 0 || strcmp(name, "[lost]") == 0)
            nameless += (double)row->value;
    }
    return nameless > 0 ? nameless / (double)analysis->profile.total : 0;
}

/* Whether rt-convert has turned a gap into a loss. */
static bool is_repaired(const struct rt_analysis *analysis)
{
    const struct rt_tallies *lost = &analysis->summary.lost;
    for (size_t index = 0; index < lost->count; index++)
        if (rt_text_is(rt_names_text(&analysis->names, lost->items[index].id), RT_MISSING_CHUNKS))
            return true;
    return false;
}

static void doubt_side(const struct rt_evidence *evidence, const char *name, struct rt_buffer *reasons)
{
    const struct rt_summary *summary = &evidence->analysis->summary;
    bool is_exact = rt_evidence_is_exact(evidence);
    if (summary->damage_count)
        rt_buffer_printf(reasons, "%s is damaged or unfinished; rt-analyze verify says how\n", name);
    else if (is_repaired(evidence->analysis))
        rt_buffer_printf(reasons, "%s was repaired, and lacks events; rt-analyze info says which\n", name);

    double lost = count_lost(evidence);
    double events = lost;
    for (int kind = 0; kind < RT_EVENT_UNKNOWN; kind++)
        if (kind < RT_EVENT_SYSCALL || kind > RT_EVENT_BRANCH || type_of(evidence)->origin == RT_FROM_HITS)
            events += (double)summary->events[kind];
    /* One amount may stand for many samples, and one sample for several amounts. */
    bool is_imported = rt_summary_imports(summary, evidence->analysis->profile.kind);
    if (is_imported)
        events = lost + evidence->sum.count;
    if (lost > (is_exact ? 0 : MOST_LOST_SHARE * events))
        rt_buffer_printf(reasons, "%s lost %.0f of its %.0f events while recording%s\n", name, lost, events,
                         is_exact ? ", so its counts aren't exact" : "");
    else if (nameless_share(evidence->analysis) > MOST_NAMELESS_SHARE)
        rt_buffer_printf(reasons, "most of %s is in unknown or lost stacks\n", name);

    bool is_counted = type_of(evidence)->unit != RT_UNIT_NANOSECONDS;
    bool is_memory = type_of(evidence)->origin == RT_FROM_BLOCKS;
    if ((is_counted ? !is_exact : rt_evidence_is_sampled(evidence)) && evidence->sum.count < FEWEST_SAMPLES)
        rt_buffer_printf(reasons, "%s has too few samples, %.0f of the %d needed; record for longer, or %s\n",
                         name, evidence->sum.count, FEWEST_SAMPLES,
                         is_imported  ? "sample more often"
                         : is_memory  ? "with a lower --malloc-every"
                         : is_counted ? "with a lower --alloc-every"
                                      : "with a higher --rate");
}

static void put_call_options(const char *options, struct rt_buffer *out)
{
    static const char *const filters[] = {"--only", "--min-duration", "--max-depth"};
    for (size_t index = 0; index < RT_COUNT(filters); index++)
        for (const char *value = options; (value = after_option(value, filters[index]));)
            rt_buffer_printf(out, "%s=%.*s ", filters[index], (int)strcspn(value, " "), value);
}

static void doubt_call_options(const struct rt_evidence sides[RT_SIDE_COUNT], struct rt_buffer *reasons)
{
    const char *base = fact_of(sides[RT_BASE].analysis, "options");
    const char *new = fact_of(sides[RT_NEW].analysis, "options");
    struct rt_buffer filters[RT_SIDE_COUNT] = {0};
    put_call_options(base, &filters[RT_BASE]);
    put_call_options(new, &filters[RT_NEW]);
    if (base && new &&
        (sides[RT_BASE].analysis->traces_c_calls != sides[RT_NEW].analysis->traces_c_calls ||
         strcmp(rt_buffer_string(&filters[RT_BASE]), rt_buffer_string(&filters[RT_NEW])) != 0))
        rt_buffer_put_string(reasons,
                             "they traced different calls; record both with the same --trace, --only, "
                             "--min-duration and --max-depth\n");
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        reasons->failed |= filters[side].failed;
        rt_buffer_free(&filters[side]);
    }
}

/* Whether each item that one side lists after the option is listed by the other too. */
static bool lists_within(const char *options, const char *others, const char *name)
{
    struct rt_buffer lists[2] = {0};
    rt_put_option_values(&lists[0], rt_text_of(options), name);
    rt_put_option_values(&lists[1], rt_text_of(others), name);
    struct rt_text list = rt_text_of(rt_buffer_string(&lists[0]));
    struct rt_text other_list = rt_text_of(rt_buffer_string(&lists[1]));
    /* Redaction hides what was asked for, and a crafted list could take long. */
    bool is_known = !rt_text_lists(list, rt_text_of(RT_REDACTED)) &&
                    !rt_text_lists(other_list, rt_text_of(RT_REDACTED)) && list.size <= LONGEST_LIST;
    bool is_within = true;
    for (struct rt_text item; is_known && is_within && rt_text_next_item(&list, ',', &item);)
        is_within = rt_text_lists(other_list, item);
    rt_buffer_free(&lists[0]);
    rt_buffer_free(&lists[1]);
    return is_within;
}

static void doubt_hit_options(const struct rt_evidence sides[RT_SIDE_COUNT], struct rt_buffer *reasons)
{
    const char *base = fact_of(sides[RT_BASE].analysis, "options");
    const char *new = fact_of(sides[RT_NEW].analysis, "options");
    const char *option = type_of(&sides[RT_NEW])->option;
    if (base && new && !(lists_within(base, new, option) && lists_within(new, base, option)))
        rt_buffer_printf(reasons, "they traced different events; record both with the same %s\n", option);
}

static bool has_flag(const struct rt_evidence *evidence, const char *flag)
{
    struct rt_text options = rt_text_of(fact_of(evidence->analysis, "options"));
    for (struct rt_text word; rt_options_next_word(&options, &word);)
        if (rt_text_is(word, flag))
            return true;
    return false;
}

/* Time moves from a method to the frames that these options add below it. */
static void doubt_frames(const struct rt_evidence sides[RT_SIDE_COUNT], struct rt_buffer *reasons)
{
    static const struct {
        const char *flag;
        enum rt_origin origin;
    } flags[] = {{"--native", RT_FROM_SAMPLES},
                 {"--native-all", RT_FROM_SAMPLES},
                 {"--kernel-stacks", RT_FROM_SAMPLES},
                 {"--trace-stacks", RT_FROM_CALLS}};
    for (size_t index = 0; index < RT_COUNT(flags); index++) {
        bool is_in_base = has_flag(&sides[RT_BASE], flags[index].flag);
        if (type_of(&sides[RT_NEW])->origin == flags[index].origin &&
            is_in_base != has_flag(&sides[RT_NEW], flags[index].flag))
            rt_buffer_printf(reasons,
                             "only %s was recorded with %s, so their stacks differ; record both alike\n",
                             side_names[is_in_base ? RT_BASE : RT_NEW], flags[index].flag);
    }
}

static const char *source_of(const struct rt_evidence *evidence)
{
    const char *format = fact_of(evidence->analysis, RT_IMPORTED_KEY);
    return format ? format : "";
}

static void doubt_pair(const struct rt_evidence sides[RT_SIDE_COUNT], struct rt_buffer *reasons)
{
    const bool *base = sides[RT_BASE].analysis->recorded;
    const bool *new = sides[RT_NEW].analysis->recorded;
    const struct rt_profile_type *type = type_of(&sides[RT_NEW]);
    enum rt_profile_kind kind = sides[RT_NEW].analysis->profile.kind;
    if (type != type_of(&sides[RT_BASE]))
        rt_buffer_printf(reasons, "the base's profile is %s and the new capture's is %s; record both alike\n",
                         type_of(&sides[RT_BASE])->name, type->name);
    else if (base[kind] != new[kind])
        rt_buffer_printf(reasons, "%s has no %s; record both alike\n",
                         side_names[base[kind] ? RT_NEW : RT_BASE], type->needs);
    else if (strcmp(source_of(&sides[RT_BASE]), source_of(&sides[RT_NEW])) != 0)
        rt_buffer_put_string(reasons, "they come from different tools or formats, which name and weigh "
                                      "stacks differently; record both alike\n");
    else if (type->unit == RT_UNIT_NANOSECONDS && (base[RT_PROFILE_CALLS] != new[RT_PROFILE_CALLS] ||
                                                   base[RT_PROFILE_MALLOC] != new[RT_PROFILE_MALLOC] ||
                                                   base[RT_PROFILE_ALLOC] != new[RT_PROFILE_ALLOC]))
        rt_buffer_put_string(reasons, "only one was slowed by tracing calls or objects; record both alike\n");
    else if (type->unit == RT_UNIT_NANOSECONDS && (base[RT_PROFILE_SYSCALLS] != new[RT_PROFILE_SYSCALLS] ||
                                                   base[RT_PROFILE_PROBES] != new[RT_PROFILE_PROBES]))
        rt_buffer_put_string(reasons, "only one was slowed by --syscalls or --probe; record both alike\n");
    else if (type->origin == RT_FROM_CALLS)
        doubt_call_options(sides, reasons);
    else if (type->origin == RT_FROM_HITS)
        doubt_hit_options(sides, reasons);
}

void rt_evidence_doubt(const struct rt_evidence sides[RT_SIDE_COUNT], struct rt_buffer *reasons)
{
    doubt_pair(sides, reasons);
    doubt_frames(sides, reasons);
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        doubt_side(&sides[side], side_names[side], reasons);
}
