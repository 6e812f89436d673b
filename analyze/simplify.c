#include "simplify.h"

#include "budget.h"

#include <errno.h>

struct simplifier {
    struct rt_analysis *analysis;
    struct rt_size_limit limit;
    uint32_t node_count; /* before any was added */
    uint64_t *totals;
    uint32_t *depths;
    uint32_t *anchors; /* each node's nearest ancestor, or itself, that is heavy enough to stay */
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
    uint32_t anchor = simplifier->anchors[stack];
    return anchor == stack || anchor == simplifier->analysis->stacks.nodes[stack].parent;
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

static int shorten(const struct simplifier *simplifier, size_t *shortened)
{
    struct rt_stacks *stacks = &simplifier->analysis->stacks;
    struct rt_profile *profile = &simplifier->analysis->profile;
    struct rt_profile shorter = {.kind = profile->kind, .by_thread = profile->by_thread};
    int result = 0;
    for (size_t index = 0; !result && index < profile->row_count; index++) {
        struct rt_row row = profile->rows[index];
        if (!stays_whole(simplifier, row.stack)) {
            uint32_t merged =
                rt_stacks_push(stacks, simplifier->anchors[row.stack], simplifier->analysis->merged);
            row.stack = merged ? rt_stacks_push(stacks, merged, stacks->nodes[row.stack].location) : 0;
            ++*shortened;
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
    for (uint32_t node = 1; node < simplifier->node_count; node++)
        simplifier->depths[node] = simplifier->depths[simplifier->analysis->stacks.nodes[node].parent] + 1;
    if (profile->step_limit && steps_fit(simplifier))
        return 0;
    profile->step_count = profile->step_limit = 0;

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

int rt_simplify(struct rt_analysis *analysis, struct rt_size_limit limit, size_t *shortened)
{
    uint32_t count = analysis->stacks.count;
    struct simplifier simplifier = {
        .analysis = analysis,
        .limit = limit,
        .node_count = count,
        .totals = rt_profile_totals(&analysis->profile, &analysis->stacks),
        .depths = rt_allocate(count, sizeof(uint32_t)),
        .anchors = rt_allocate(count, sizeof(uint32_t)),
    };
    *shortened = 0;
    int result = simplifier.totals && simplifier.depths && simplifier.anchors
                     ? simplify(&simplifier, shortened)
                     : -ENOMEM;
    rt_free(simplifier.totals);
    rt_free(simplifier.depths);
    rt_free(simplifier.anchors);
    return result;
}
