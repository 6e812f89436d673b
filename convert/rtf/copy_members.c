/* The metadata, processes and threads of a rewritten run. */
#include "budget.h"
#include "copy.h"
#include "fail.h"

static bool is_dropped_word(unsigned edits, struct rt_text word)
{
    for (const struct rt_droppable *droppable = rt_droppables; droppable->edit; droppable++)
        if (edits & droppable->edit && rt_text_lists(rt_text_of(droppable->trace_words), word))
            return true;
    return false;
}

/* If so, its value is taken off `options`. */
static bool is_dropped_option(unsigned edits, struct rt_text *options, struct rt_text word)
{
    struct rt_text value;
    for (const struct rt_droppable *droppable = rt_droppables; droppable->edit; droppable++)
        if (edits & droppable->edit && droppable->option &&
            rt_options_take_value(options, word, droppable->option, &value))
            return true;
    return false;
}

/* Readers take a word after --trace to mean that every such event is in the file. */
static void put_options_without(struct rt_buffer *out, struct rt_text options, unsigned edits)
{
    size_t start = out->size;
    struct rt_text list;
    for (struct rt_text word; rt_options_next_word(&options, &word);) {
        const char *space = out->size > start ? " " : "";
        if (is_dropped_option(edits, &options, word))
            continue;
        if (!rt_options_take_value(&options, word, "--trace", &list)) {
            rt_buffer_put_string(out, space);
            rt_buffer_put(out, word.bytes, word.size);
            continue;
        }
        for (size_t kept = 0; rt_text_next_item(&list, ',', &word);) {
            if (is_dropped_word(edits, word))
                continue;
            rt_buffer_printf(out, "%s%s", kept ? "" : space, kept ? "," : "--trace ");
            rt_buffer_put(out, word.bytes, word.size);
            kept++;
        }
    }
}

static bool drops_any(unsigned edits)
{
    for (const struct rt_droppable *droppable = rt_droppables; droppable->edit; droppable++)
        if (edits & droppable->edit)
            return true;
    return false;
}

/* Changes the pair's value to the new file's, kept in `storage`. False if the pair is to be left out. */
static bool rewrite_pair(const struct rt_copy *copy, struct rt_meta *pair, struct rt_buffer storage[2])
{
    if (rt_meta_is_system(pair, RT_EDITS_KEY))
        return false;
    if (rt_meta_is_system(pair, "options") && drops_any(copy->edits)) {
        put_options_without(&storage[0], pair->value, copy->edits);
        pair->value = (struct rt_text){rt_buffer_string(&storage[0]), RT_MIN(storage[0].size, RT_MAX_STRING)};
    }
    if (!copy->rewrite->plan.redacts)
        return true;
    rt_put_public_meta(&storage[1], pair);
    pair->key.encoding = NULL;
    pair->value = (struct rt_text){rt_buffer_string(&storage[1]), RT_MIN(storage[1].size, RT_MAX_STRING)};
    return pair->value.size;
}

static int make_writer(struct rt_copy *copy, const struct rt_writer_options *options, struct rt_meta *meta,
                       struct rt_buffer *storage, struct rt_error *error)
{
    const struct rt_survey *survey = copy->rewrite->survey;
    struct rt_run run = copy->run->run;
    size_t count = copy->run->meta_count;
    for (size_t index = 0; index < count; index++) {
        const struct rt_surveyed_meta *pair = &copy->run->meta[index];
        meta[index] = (struct rt_meta){pair->scope, rt_survey_text(survey, pair->key),
                                       rt_survey_text(survey, pair->value)};
    }
    copy->edits |= rt_run_edits(&(struct rt_run){.meta = meta, .meta_count = count});
    for (size_t index = 0; index < count && run.meta_count < RT_MAX_META - 1; index++)
        if (rewrite_pair(copy, &meta[index], &storage[2 * index]))
            meta[run.meta_count++] = meta[index];
    rt_put_edits(&storage[2 * count], copy->edits);
    if (copy->edits)
        meta[run.meta_count++] = (struct rt_meta){RT_META_SYSTEM, rt_text_of(RT_EDITS_KEY),
                                                  rt_text_of(rt_buffer_string(&storage[2 * count]))};
    for (size_t index = 0; index <= 2 * count; index++)
        if (storage[index].failed)
            return rt_fail_memory(error);
    run.meta = meta;
    run.start = RT_MAX(run.start, copy->since);
    return rt_writer_new(options, &run, &copy->writer, error);
}

int rt_copy_start(struct rt_copy *copy, const struct rt_writer_options *options, struct rt_error *error)
{
    size_t count = copy->run->meta_count;
    struct rt_meta *meta = rt_allocate(count + 1, sizeof *meta);
    struct rt_buffer *storage = rt_allocate(2 * count + 1, sizeof *storage);
    int result = meta && storage ? make_writer(copy, options, meta, storage, error) : rt_fail_memory(error);
    for (size_t index = 0; storage && index <= 2 * count; index++)
        rt_buffer_free(&storage[index]);
    rt_free(storage);
    rt_free(meta);
    return result;
}

static uint32_t define_process(struct rt_copy *copy, const struct rt_surveyed_member *surveyed)
{
    const struct rt_survey *survey = copy->rewrite->survey;
    struct rt_translator *translator = copy->translator;
    const struct rt_process *row = &surveyed->process;
    struct rt_process process = {0, row->pid, row->namespace_pid, row->parent_pid};
    process.command =
        rt_translate_text(translator, RT_TOPIC_COMMAND, rt_survey_text(survey, surveyed->texts[0]));
    process.runtime =
        rt_translate_text(translator, RT_TOPIC_VERSION, rt_survey_text(survey, surveyed->texts[1]));
    process.jit = rt_survey_text(survey, surveyed->texts[2]);
    if (translator->redacts && !rt_text_is_public(RT_TOPIC_VERSION, process.jit))
        process.jit = rt_text_of(NULL);
    return rt_writer_process(copy->writer, &process);
}

uint32_t rt_copy_process_key(struct rt_copy *copy, uint32_t original_key)
{
    /* Threads whose rows were lost share a blank process, which has the place after the others. */
    static const struct rt_surveyed_member blank;
    const struct rt_surveyed_members *members = &copy->run->processes;
    uint32_t position = rt_survey_find(members, original_key);
    struct rt_copied_process *process = &copy->processes[position ? position - 1 : members->count];
    if (!process->key)
        process->key = define_process(copy, position ? &members->items[position - 1] : &blank);
    return process->key;
}

static void write_row(struct rt_copy *copy, struct rt_copied_thread *thread)
{
    const struct rt_thread *row = &thread->surveyed->thread;
    struct rt_text name = rt_survey_text(copy->rewrite->survey, thread->name);
    struct rt_thread written = {thread->key, thread->process, row->tid, row->namespace_tid,
                                rt_translate_text(copy->translator, RT_TOPIC_THREAD, name)};
    thread->key = rt_writer_thread(copy->writer, &written);
    thread->row_chunk = copy->chunks;
}

uint32_t rt_copy_thread_key(struct rt_copy *copy, struct rt_copied_thread *thread)
{
    if (thread->key)
        return thread->key;
    uint32_t original_key = thread->surveyed->thread.process;
    uint32_t position = rt_survey_find(&copy->run->processes, original_key);
    /* The writer takes no new thread for a process that has exited. */
    if (position && copy->processes[position - 1].has_exited)
        thread->process = define_process(copy, &copy->run->processes.items[position - 1]);
    else
        thread->process = rt_copy_process_key(copy, original_key);
    write_row(copy, thread);
    return thread->key;
}

void rt_copy_rename(struct rt_copy *copy, struct rt_copied_thread *thread, uint32_t name)
{
    if (name == thread->name || thread->has_exited)
        return;
    thread->name = name;
    if (thread->key)
        write_row(copy, thread);
}
