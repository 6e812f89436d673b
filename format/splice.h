/* Moves calls and returns from a reader to a writer as they are stored, several times as fast as
 * rt_reader_calls and rt_writer_calls would, and with the same result. */
#ifndef RT_SPLICE_H
#define RT_SPLICE_H

#include <rtrace/reader.h>
#include <rtrace/writer.h>

/* Zeroed knows no method. */
struct rt_splice {
    uint32_t *entries; /* by the reader's code */
    uint32_t used;
};

void rt_splice_free(struct rt_splice *splice);
/* Call it when the reader's or the writer's epoch changes. */
void rt_splice_forget(struct rt_splice *splice);
/* The reader's method `from` is the writer's `to`. Returns 0 or -ENOMEM. */
int rt_splice_learn(struct rt_splice *splice, uint32_t from, uint32_t to);

/* Moves the reader's next events to `thread`, for as long as they are calls of known methods or returns, come
 * before `until`, and are in no way unusual. Returns how many. A failure is left for the slower way to meet.
 */
size_t rt_splice_calls(const struct rt_splice *splice, struct rt_reader *reader, struct rt_writer *writer,
                       uint32_t thread, uint64_t until);

#endif
