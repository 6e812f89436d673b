#include "roster.h"

#include "budget.h"

#include <errno.h>

static void free_member(struct rt_member *member)
{
    rt_stream_free(&member->stream);
    rt_open_calls_free(&member->calls);
    rt_registry_free(&member->spans);
    rt_free(member);
}

/* Finds a member whether or not it has exited. */
static struct rt_member *search(const struct rt_members *members, uint32_t key)
{
    for (size_t low = 0, high = members->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct rt_member *member = members->list[middle];
        if (member->row[0] == key)
            return member;
        if (member->row[0] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static void prune(struct rt_members *members, bool everyone)
{
    size_t kept = 0;
    for (size_t index = 0; index < members->count; index++) {
        struct rt_member *member = members->list[index];
        if (everyone || (member->has_exited && !member->thread_count))
            free_member(member);
        else
            members->list[kept++] = member;
    }
    members->count = kept;
}

void rt_roster_prune(struct rt_roster *roster)
{
    prune(&roster->threads, false);
    for (size_t index = 0; index < roster->processes.count; index++)
        roster->processes.list[index]->thread_count = 0;
    for (size_t index = 0; index < roster->threads.count; index++) {
        struct rt_member *process = search(&roster->processes, roster->threads.list[index]->row[1]);
        if (process)
            process->thread_count++;
    }
    prune(&roster->processes, false);
}

void rt_roster_free(struct rt_roster *roster)
{
    prune(&roster->processes, true);
    prune(&roster->threads, true);
    rt_free(roster->processes.list);
    rt_free(roster->threads.list);
    rt_free(roster->meta);
}

struct rt_member *rt_members_find(const struct rt_members *members, uint32_t key)
{
    struct rt_member *member = search(members, key);
    return member && !member->has_exited ? member : NULL;
}

static int set_member(struct rt_members *members, uint32_t row[RT_ROW_COLUMNS], uint32_t *key)
{
    struct rt_member *member;
    if (row[0]) {
        member = rt_members_find(members, row[0]);
        if (!member)
            return -EINVAL;
    } else {
        if (members->last_key == UINT32_MAX)
            return -E2BIG;
        if (RT_RESERVE(members->list, members->capacity, members->count + 1))
            return -ENOMEM;
        member = rt_allocate(1, sizeof *member);
        if (!member)
            return -ENOMEM;
        members->list[members->count++] = member;
        row[0] = ++members->last_key;
    }
    member->is_unwritten |= memcmp(member->row, row, sizeof member->row) != 0;
    memcpy(member->row, row, sizeof member->row);
    *key = row[0];
    return 0;
}

int rt_roster_set_process(struct rt_roster *roster, struct rt_dictionary *dictionary,
                          const struct rt_process *process, uint32_t *key)
{
    uint32_t row[RT_ROW_COLUMNS] = {process->key, process->pid, process->namespace_pid, process->parent_pid};
    row[4] = rt_dictionary_string(dictionary, process->command);
    row[5] = rt_dictionary_string(dictionary, process->runtime);
    row[6] = rt_dictionary_string(dictionary, process->jit);
    return set_member(&roster->processes, row, key);
}

int rt_roster_set_thread(struct rt_roster *roster, struct rt_dictionary *dictionary,
                         const struct rt_thread *thread, uint32_t *key)
{
    /* A process's exit may be noticed before its threads', which can be renamed until their own. */
    const struct rt_member *process = search(&roster->processes, thread->process);
    if (!process || (process->has_exited && !thread->key))
        return -EINVAL;
    uint32_t row[RT_ROW_COLUMNS] = {thread->key, thread->process, thread->tid, thread->namespace_tid,
                                    rt_dictionary_string(dictionary, thread->name)};
    return set_member(&roster->threads, row, key);
}

int rt_roster_set_run(struct rt_roster *roster, struct rt_dictionary *dictionary, const struct rt_run *run)
{
    if (run->meta_count > RT_MAX_META || run->start > RT_MAX_TIME || run->sample_period > RT_MAX_TIME)
        return -E2BIG;
    roster->meta = rt_allocate(run->meta_count, sizeof *roster->meta);
    if (!roster->meta)
        return -ENOMEM;
    for (; roster->meta_count < run->meta_count; roster->meta_count++) {
        const struct rt_meta *pair = &run->meta[roster->meta_count];
        if (!pair->key.size)
            return -EINVAL;
        uint32_t *row = roster->meta[roster->meta_count];
        row[0] = pair->scope;
        row[1] = rt_dictionary_string(dictionary, pair->key);
        row[2] = rt_dictionary_string(dictionary, pair->value);
    }
    roster->run[0] = run->origin_unix;
    roster->run[1] = run->origin_monotonic;
    roster->run[2] = run->start;
    roster->run[3] = run->sample_period;
    roster->run_is_unwritten = true;
    return 0;
}

void rt_roster_start_piece(struct rt_roster *roster, uint64_t time)
{
    roster->run[2] = time;
}

static void put_members(struct rt_members *members, enum rt_block_type type, struct rt_rows *rows,
                        struct rt_buffer *out)
{
    for (size_t index = 0; index < members->count; index++) {
        struct rt_member *member = members->list[index];
        if (!member->is_unwritten)
            continue;
        uint64_t row[RT_ROW_COLUMNS];
        for (size_t column = 0; column < RT_ROW_COLUMNS; column++)
            row[column] = member->row[column];
        rt_rows_add(rows, row, RT_ROW_COLUMNS);
        member->is_unwritten = false;
    }
    rt_rows_put(rows, type, out);
}

void rt_roster_put(struct rt_roster *roster, struct rt_rows *rows, struct rt_buffer *out)
{
    if (roster->run_is_unwritten) {
        for (size_t index = 0; index < roster->meta_count; index++)
            RT_ROWS_ADD(rows, roster->meta[index][0], roster->meta[index][1], roster->meta[index][2]);
        rt_rows_put(rows, RT_BLOCK_META, out);
        rt_rows_add(rows, roster->run, RT_COUNT(roster->run));
        rt_rows_put(rows, RT_BLOCK_RUN, out);
        roster->run_is_unwritten = false;
    }
    put_members(&roster->processes, RT_BLOCK_PROCESSES, rows, out);
    put_members(&roster->threads, RT_BLOCK_THREADS, rows, out);
}

static void carry_members(struct rt_members *members, struct rt_dictionary *to,
                          const struct rt_dictionary *from)
{
    for (size_t index = 0; index < members->count; index++) {
        struct rt_member *member = members->list[index];
        for (size_t column = RT_MEMBER_NUMBERS; column < RT_ROW_COLUMNS; column++)
            member->row[column] = rt_dictionary_copy_string(to, from, member->row[column]);
        member->is_unwritten = true;
    }
}

void rt_roster_carry(struct rt_roster *roster, struct rt_dictionary *to, const struct rt_dictionary *from)
{
    for (size_t index = 0; index < roster->meta_count; index++)
        for (size_t column = 1; column < 3; column++)
            roster->meta[index][column] = rt_dictionary_copy_string(to, from, roster->meta[index][column]);
    roster->run_is_unwritten = true;
    carry_members(&roster->processes, to, from);
    carry_members(&roster->threads, to, from);
}
