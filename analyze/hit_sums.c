#include "hit_sums.h"

#include "budget.h"

#include <errno.h>
#include <stdlib.h>

void rt_hit_sums_free(struct rt_hit_sums *sums)
{
    rt_free(sums->items);
    rt_interner_free(&sums->keys);
    rt_buffer_free(&sums->scratch);
    *sums = (struct rt_hit_sums){0};
}

static void add_figures(struct rt_hit_sum *sum, const struct rt_hit_sum *more)
{
    sum->count += more->count;
    sum->errors += more->errors;
    sum->unfinished += more->unfinished;
    sum->unfinished_time = rt_add_capped(sum->unfinished_time, more->unfinished_time);
    sum->time = rt_add_capped(sum->time, more->time);
    sum->longest = RT_MAX(sum->longest, more->longest);
}

int rt_hit_sums_add(struct rt_hit_sums *sums, const struct rt_hit_sum *more, struct rt_text detail)
{
    struct rt_buffer *key = &sums->scratch;
    rt_buffer_clear(key);
    rt_buffer_put(key, &more->key, sizeof more->key);
    rt_buffer_put(key, detail.bytes, detail.size);
    uint32_t id = key->failed ? 0 : rt_interner_add(&sums->keys, key->bytes, key->size);
    if (!id || RT_RESERVE(sums->items, sums->capacity, id))
        return -ENOMEM;
    if (id > sums->count)
        sums->items[sums->count++] = (struct rt_hit_sum){more->key, id};
    add_figures(&sums->items[id - 1], more);
    return 0;
}

struct rt_text rt_hit_sum_detail(const struct rt_hit_sums *sums, const struct rt_hit_sum *sum)
{
    size_t size;
    const char *key = rt_interner_get(&sums->keys, sum->id, &size);
    return (struct rt_text){key + sizeof sum->key, size - sizeof sum->key};
}

static int compare_sums(const void *first, const void *second)
{
    const struct rt_hit_sum *left = first;
    const struct rt_hit_sum *right = second;
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return left->id < right->id ? -1 : 1;
}

/* Nothing may be added afterwards. */
static void sort_sums(struct rt_hit_sums *sums)
{
    if (sums->count)
        qsort(sums->items, sums->count, sizeof *sums->items, compare_sums);
}

int rt_hit_sums_bound(struct rt_hit_sums *sums)
{
    if (sums->count - sums->kept_count <= RT_MOST_DETAILS &&
        sums->keys.bytes.size - sums->kept_bytes <= RT_MOST_DETAIL_BYTES)
        return 0;
    struct rt_hit_sums kept = {0};
    int result = 0;
    sort_sums(sums);
    for (size_t index = 0; !result && index < sums->count; index++) {
        struct rt_hit_sum sum = sums->items[index];
        struct rt_text detail = rt_hit_sum_detail(sums, &sum);
        if (detail.size && (index >= RT_MOST_DETAILS || kept.keys.bytes.size >= RT_MOST_DETAIL_BYTES)) {
            sum.key.is_folded = 1;
            detail.size = 0;
        }
        result = rt_hit_sums_add(&kept, &sum, detail);
    }
    kept.kept_count = kept.count;
    kept.kept_bytes = kept.keys.bytes.size;
    rt_hit_sums_free(sums);
    *sums = kept;
    return result;
}

static int add_as(struct rt_hit_sums *sums, struct rt_hit_sum sum, struct rt_hit_key key,
                  struct rt_text detail)
{
    sum.key = key;
    return rt_hit_sums_add(sums, &sum, detail);
}

int rt_hits_list(struct rt_hits *hits, const struct rt_hit_sums *sums, const struct rt_summary *summary)
{
    const struct rt_text none = rt_text_of(NULL);
    int result = 0;
    for (size_t index = 0; !result && index < sums->count; index++) {
        struct rt_hit_sum sum = sums->items[index];
        struct rt_hit_key key = sum.key;
        struct rt_text detail = rt_hit_sum_detail(sums, &sum);
        if (!summary->threads[key.thread].selected)
            continue;
        add_figures(&hits->all, &sum);
        result = add_as(&hits->by_name, sum, (struct rt_hit_key){.what = key.what}, none);
        if (!result && (detail.size || key.is_folded))
            result = add_as(&hits->by_detail, sum,
                            (struct rt_hit_key){.what = key.what, .is_folded = key.is_folded}, detail);
        if (!result && key.caller)
            result = add_as(&hits->by_caller, sum,
                            (struct rt_hit_key){.what = key.what, .caller = key.caller}, none);
    }
    sort_sums(&hits->by_name);
    sort_sums(&hits->by_detail);
    sort_sums(&hits->by_caller);
    return result;
}

void rt_hits_free(struct rt_hits *hits)
{
    rt_hit_sums_free(&hits->by_name);
    rt_hit_sums_free(&hits->by_detail);
    rt_hit_sums_free(&hits->by_caller);
}
