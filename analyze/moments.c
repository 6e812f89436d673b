#include "moments.h"

#include "budget.h"

#include <errno.h>
#include <string.h>

/* In the spool, a moment is this header and then its text, in pieces of the size of a slice. */
struct header {
    uint64_t time;
    uint64_t payload;
    uint32_t size;
    uint16_t kind;
    uint16_t group;
};

union piece {
    struct rt_slice slice;
    struct header header;
    char bytes[sizeof(struct rt_slice)];
};

_Static_assert(sizeof(union piece) == sizeof(struct rt_slice), "a header must fit a slice");

struct rt_text rt_moment_name(const struct rt_moment *moment)
{
    struct rt_text name = moment->text;
    if (moment->kind == RT_EVENT_PROBE && name.size)
        name.size = strnlen(name.bytes, name.size);
    return name;
}

/* Not rt_hash, which would make the output differ from run to run. */
static uint16_t group_of(const struct rt_moment *moment)
{
    const unsigned share = RT_MOMENT_GROUPS / 5;
    struct rt_text name = rt_moment_name(moment);
    unsigned hash = 0;
    for (size_t at = 0; at < name.size; at++)
        hash = hash * 31 + (unsigned char)name.bytes[at];
    unsigned fifth = moment->kind == RT_EVENT_RAISE   ? 0
                     : moment->kind == RT_EVENT_PROBE ? 4
                                                      : 1 + moment->kind - RT_EVENT_MARK;
    return (uint16_t)(fifth * share + hash % share);
}

int rt_moments_add(struct rt_timeline *timeline, uint32_t track_id, const struct rt_moment *moment)
{
    if (timeline->sink)
        return timeline->sink->take_moment(timeline->sink, track_id, moment);
    struct rt_track *track = &timeline->tracks[track_id - 1];
    size_t size = moment->text.size;
    union piece piece = {
        .header = {moment->time, moment->place, (uint32_t)size, (uint16_t)moment->kind, group_of(moment)}};
    track->begin = track->slices.count ? track->begin : moment->time;
    track->end = RT_MAX(track->end, moment->time);
    int result = rt_spool_append(&timeline->spool, &track->slices, &piece.slice);
    for (size_t at = 0; !result && at < size; at += sizeof piece) {
        memcpy(piece.bytes, moment->text.bytes + at, RT_MIN(size - at, sizeof piece));
        result = rt_spool_append(&timeline->spool, &track->slices, &piece.slice);
    }
    return result;
}

struct walk {
    struct rt_thinning *thinning;
    rt_moment_visitor *visitor; /* NULL only to count them */
    void *context;
    uint64_t shift;
    struct header header;
    size_t missing; /* bytes of its text */
    struct rt_buffer text;
};

static int take_piece(const struct rt_slice *slice, void *context)
{
    struct walk *walk = context;
    union piece piece = {*slice};
    if (walk->missing) {
        size_t size = RT_MIN(walk->missing, sizeof piece);
        rt_buffer_put(&walk->text, piece.bytes, size);
        walk->missing -= size;
    } else {
        walk->header = piece.header;
        walk->missing = piece.header.size;
        walk->text.size = 0;
    }
    if (walk->missing)
        return 0;
    uint64_t stride = walk->thinning->strides[walk->header.group];
    uint64_t earlier = walk->thinning->seen[walk->header.group]++;
    if (!walk->visitor || (stride && earlier % stride)) {
        walk->thinning->dropped++;
        return 0;
    }
    struct rt_moment moment = {(enum rt_event_kind)walk->header.kind,
                               walk->header.time + walk->shift,
                               {rt_buffer_string(&walk->text), walk->text.size},
                               .place = walk->header.payload};
    return walk->text.failed ? -ENOMEM : walk->visitor(&moment, walk->context);
}

int rt_moments_walk(const struct rt_timeline *timeline, const struct rt_track *track,
                    struct rt_thinning *thinning, rt_moment_visitor *visitor, void *context)
{
    struct walk walk = {thinning, visitor, context, track->shift};
    int result = rt_spool_read(&timeline->spool, &track->slices, take_piece, &walk);
    rt_buffer_free(&walk.text);
    return result;
}

static uint64_t count_kept(const struct rt_thinning *thinning, uint64_t most_in_group)
{
    uint64_t kept = 0;
    for (size_t group = 0; group < RT_MOMENT_GROUPS; group++)
        kept += RT_MIN(thinning->seen[group], most_in_group);
    return kept;
}

int rt_moments_plan(const struct rt_timeline *timeline, uint64_t limit, struct rt_thinning *thinning)
{
    int result = 0;
    for (size_t index = 0; !result && index < timeline->track_count; index++)
        if (timeline->tracks[index].kind == RT_TRACK_MOMENTS)
            result = rt_moments_walk(timeline, &timeline->tracks[index], thinning, NULL, NULL);
    uint64_t most_in_group = limit;
    while (most_in_group > 1 && count_kept(thinning, most_in_group) > limit)
        most_in_group -= most_in_group / 8 + 1;
    for (size_t group = 0; group < RT_MOMENT_GROUPS; group++) {
        thinning->strides[group] = (thinning->seen[group] + most_in_group - 1) / most_in_group;
        thinning->seen[group] = 0;
    }
    thinning->dropped = 0;
    return result;
}
