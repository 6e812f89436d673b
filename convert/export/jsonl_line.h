/* One line of jsonl in the making: the members of a JSON object, with the ids of the reader's current epoch
 * turned into names. When out of memory, these set `failed` in `out` or in `names`. */
#ifndef RT_JSONL_LINE_H
#define RT_JSONL_LINE_H

#include "analysis.h"
#include "resolver.h"

struct rt_line {
    struct rt_buffer *out;
    uint64_t start; /* of the run: times count from it */
    struct rt_names names;
    struct rt_stacks stacks; /* of this epoch only */
    struct rt_resolver resolver;
    uint32_t gc, gvl_wait, unknown, lost; /* the locations "[gc]" and so on */
    bool is_too_deep;                     /* a call was past RT_MAX_DEPTH */

    struct rt_interner quoted; /* labels, as JSON */
    uint32_t *quoted_ids;      /* by location */
    size_t quoted_capacity;
    struct rt_path path;
    struct rt_buffer decoded;
    struct rt_buffer escaped;
};

/* Free it even if this fails. It can't be moved. */
int rt_line_init(struct rt_line *line, const struct rt_selection *selection, struct rt_error *error);
void rt_line_free(struct rt_line *line);
/* Forgets all stacks; locations stay. Returns 0 or -ENOMEM. */
int rt_line_start_epoch(struct rt_line *line, const struct rt_reader *reader);

/* One of the reader's stacks as one of `stacks`: "[unknown]" if it is 0. */
uint32_t rt_line_resolve(struct rt_line *line, uint32_t stack);

/* The rest each append a comma and a member. Its value is null if it isn't known, or is empty text. */
void rt_line_number(struct rt_line *line, const char *key, uint64_t number);
void rt_line_number_if(struct rt_line *line, const char *key, bool is_known, int64_t number);
void rt_line_time(struct rt_line *line, const char *key, uint64_t time);
void rt_line_flag(struct rt_line *line, const char *key, bool flag);
/* A string of digits, since jq would round a number of 64 bits. */
void rt_line_id(struct rt_line *line, const char *key, bool is_known, uint64_t id);
void rt_line_double(struct rt_line *line, const char *key, double value);
void rt_line_word(struct rt_line *line, const char *key, const char *word);
/* Text in any encoding. A name is made printable, as in every output. */
void rt_line_text(struct rt_line *line, const char *key, struct rt_text text);
void rt_line_name(struct rt_line *line, const char *key, struct rt_text name);
/* The same for the reader's strings. */
void rt_line_text_of(struct rt_line *line, const char *key, uint32_t string);
void rt_line_name_of(struct rt_line *line, const char *key, uint32_t string);
/* An object of the run's metadata in that scope. */
void rt_line_meta(struct rt_line *line, const char *key, const struct rt_run *run, enum rt_meta_scope scope);
void rt_line_label(struct rt_line *line, const char *key, uint32_t location);
/* An array of labels, root first. */
void rt_line_stack(struct rt_line *line, const char *key, uint32_t node);

#endif
