#include "simplify.h"

#include "budget.h"

#include <errno.h>

#define MOST_DEEP_FRAMES 2000000
#define INNERMOST_KEPT 8

struct simplifier {
    struct rt_analysis *analysis;
    struct rt_size_limit limit;
    uint32_t innermost;  /* how many frames a shortened stack keeps at its leaf */
    uint32_t node_count; /* before any was added */
    uint64_t *totals;
    uint32_t *depths;
    uint32_t *anchors; /* each node's nearest ancestor, or itself, that is heavy enough to stay */
    uint32_t *replacements;
};

static bool steps_fit(const struct simplifier *simplifier)
{
    const struct rt_profile *profile = &simplifier->analysis->profile;
    uint64_t frames = 0;
    for (size_t index = 0; index < profile->step_count; index++)
        frames += simplifier->depths[profile->steps[index].stack];
    return frames <= simplifier->limit.frames && profile->row_count <= simplifier->limit.stacks;
}

static void find_anchors(struct simplifier *simplifier, uint64_t minimum)
{
    const struct rt_node *nodes = simplifier->analysis->stacks.nodes;
    for (uint32_t node = 1; node < simplifier->node_count; node++)
        simplifier->anchors[node] =
            simplifier->totals[node] >= minimum ? node : simplifier->anchors[nodes[node].parent];
}

static bool stays_whole(const struct simplifier *simplifier, uint32_t stack)
{
    return simplifier->depths[stack] - simplifier->depths[simplifier->anchors[stack]] <=
           simplifier->innermost;
}

/* Whether the rows would fit with the present anchors: 1, 0 or -ENOMEM. */
static int rows_fit(const struct simplifier *simplifier)
{
    const struct rt_profile *profile = &simplifier->analysis->profile;
    struct rt_interner distinct = {0};
    uint64_t frames = 0;
    int result = 1;
    for (size_t index = 0; result == 1 && index < profile->row_count; index++) {
        const struct rt_row *row = &profile->rows[index];
        bool whole = stays_whole(simplifier, row->stack);
        uint32_t kept = whole ? row->stack : simplifier->anchors[row->stack];
        uint32_t key[] = {row->thread, kept,
                          whole ? 0 : simplifier->analysis->stacks.nodes[row->stack].location};
        uint32_t known = distinct.count;
        uint32_t id = rt_interner_add(&distinct, key, sizeof key);
        if (id > known)
            frames += simplifier->depths[kept] + (whole ? 0 : 2);
        result =
            !id ? -ENOMEM : distinct.count <= simplifier->limit.stacks && frames <= simplifier->limit.frames;
    }
    rt_interner_free(&distinct);
    return result;
}

/* The stack with "[merged]" between its anchor and its innermost frames. 0 when out of memory. */
static uint32_t shorten_stack(const struct simplifier *simplifier, uint32_t stack)
{
    struct rt_stacks *stacks = &simplifier->analysis->stacks;
    uint32_t innermost[INNERMOST_KEPT];
    uint32_t count = 0;
    for (uint32_t node = stack; count < simplifier->innermost; node = stacks->nodes[node].parent)
        innermost[count++] = stacks->nodes[node].location;
    stack = rt_stacks_push(stacks, simplifier->anchors[stack], simplifier->analysis->merged);
    while (stack && count)
        stack = rt_stacks_push(stacks, stack, innermost[--count]);
    return stack;
}

static int shorten(const struct simplifier *simplifier, size_t *shortened)
{
    struct rt_profile *profile = &simplifier->analysis->profile;
    struct rt_profile shorter = {.kind = profile->kind, .by_thread = profile->by_thread};
    int result = 0;
    for (size_t index = 0; !result && index < profile->row_count; index++) {
        struct rt_row row = profile->rows[index];
        if (!stays_whole(simplifier, row.stack)) {
            row.stack = shorten_stack(simplifier, row.stack);
            ++*shortened;
            if (simplifier->replacements)
                simplifier->replacements[profile->rows[index].stack] = row.stack;
        }
        result = row.stack ? rt_profile_add(&shorter, &row) : -ENOMEM;
    }
    rt_profile_free(profile);
    *profile = shorter;
    return result;
}

static int simplify(struct simplifier *simplifier, size_t *shortened)
{
    struct rt_profile *profile = &simplifier->analysis->profile;
    if (profile->step_limit && steps_fit(simplifier))
        return 0;
    profile->step_count = profile->step_limit = 0;
    simplifier->totals = rt_profile_totals(profile, &simplifier->analysis->stacks);
    if (!simplifier->totals)
        return -ENOMEM;

    /* Anything below the lightest row would change nothing. */
    uint64_t lightest = profile->total;
    for (size_t index = 0; index < profile->row_count; index++)
        lightest = RT_MIN(lightest, profile->rows[index].value);
    for (uint64_t minimum = lightest;; minimum += minimum / 2 + 1) {
        find_anchors(simplifier, minimum);
        int fits = rows_fit(simplifier);
        if (fits < 0)
            return fits;
        if (fits || minimum > profile->total)
            return shorten(simplifier, shortened);
    }
}

static int simplify_depth(struct simplifier *simplifier, size_t *shortened)
{
    const struct rt_analysis *analysis = simplifier->analysis;
    const uint32_t *depths = simplifier->depths;
    uint64_t deep_frames = 0;
    for (size_t index = 0; index < analysis->profile.row_count; index++)
        deep_frames += RT_MAX(depths[analysis->profile.rows[index].stack], RT_USUAL_DEPTH) - RT_USUAL_DEPTH;
    if (deep_frames <= MOST_DEEP_FRAMES)
        return 0;
    for (uint32_t node = 1; node < simplifier->node_count; node++)
        simplifier->anchors[node] =
            depths[node] <= RT_USUAL_DEPTH ? node : simplifier->anchors[analysis->stacks.nodes[node].parent];
    return shorten(simplifier, shortened);
}

static int run(struct simplifier simplifier, int (*method)(struct simplifier *, size_t *), size_t *shortened)
{
    const struct rt_stacks *stacks = &simplifier.analysis->stacks;
    simplifier.node_count = stacks->count;
    simplifier.depths = rt_allocate(stacks->count, sizeof *simplifier.depths);
    simplifier.anchors = rt_allocate(stacks->count, sizeof *simplifier.anchors);
    int result = simplifier.depths && simplifier.anchors ? 0 : -ENOMEM;
    for (uint32_t node = 1; !result && node < stacks->count; node++)
        simplifier.depths[node] = simplifier.depths[stacks->nodes[node].parent] + 1;
    *shortened = 0;
    if (!result)
        result = method(&simplifier, shortened);
    rt_free(simplifier.totals);
    rt_free(simplifier.depths);
    rt_free(simplifier.anchors);
    return result;
}

int rt_simplify(struct rt_analysis *analysis, struct rt_size_limit limit, size_t *shortened)
{
    return rt_simplify_mapping(analysis, limit, NULL, shortened);
}

int rt_simplify_mapping(struct rt_analysis *analysis, struct rt_size_limit limit, uint32_t *replacements,
                        size_t *shortened)
{
    return run((struct simplifier){analysis, limit, .innermost = 1, .replacements = replacements}, simplify,
               shortened);
}

int rt_simplify_depth(struct rt_analysis *analysis, size_t *shortened)
{
    return run((struct simplifier){analysis, .innermost = INNERMOST_KEPT}, simplify_depth, shortened);
}
