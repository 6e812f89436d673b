/* The threads of one process, as the capture knows them. The sampler and the tracer each find threads in
 * their own way and at their own time; here they get the same key for the same thread, and its start and exit
 * are written once. */
#ifndef RT_ROLL_H
#define RT_ROLL_H

#include "journal.h"
#include "ruby/objects.h"

enum rt_holder {
    RT_HELD_BY_SAMPLER = 1,
    RT_HELD_BY_TRACER = 2,
    RT_HELD_BY_NATIVE = 4, /* the tracer of native code */
};

struct rt_roll_entry {
    uint64_t address; /* of Ruby's thread; or from rt_roll_task_address; or 0 */
    unsigned holders;
    bool was_held;
    bool was_sampled;
    bool has_lent;  /* of a kernel thread: what it has done so far went to Ruby threads */
    uint64_t guest; /* of a kernel thread that was only visited: the Ruby thread seen on it, or 0 */
    uint64_t start; /* may be a guess, and earlier than it was first seen */
    uint64_t first_seen;
    uint64_t end;           /* the latest that it is known to have lived */
    uint64_t dead_by;       /* UINT64_MAX until it is known to be dead */
    uint64_t finished_at;   /* when it was done with Ruby code, or 0 if that isn't known */
    uint64_t sampled_until; /* before a pause */
    size_t reach;           /* these two spare rt_roll_key_on_task a search for each event */
    uint64_t arrangement;

    uint32_t key; /* 0 until something is written of it */
    pid_t tid;
    pid_t namespace_tid;
    struct rt_buffer name;
    char encoding[32]; /* empty for UTF-8 */
    bool has_own_name;
    bool is_described;
};

/* Zeroed but for the first two members is empty. */
struct rt_roll {
    struct rt_journal *journal;
    uint32_t process; /* its key */
    struct rt_roll_entry **entries;
    size_t count;
    size_t capacity;
    struct rt_map by_address; /* the latest there: an index plus 1 */
    bool has_ruby;
};

struct rt_visitor {
    pid_t tid;
    pid_t namespace_tid;
    uint64_t address;     /* of the Ruby thread that it ran, or 0 */
    bool migrates;        /* that one has no kernel thread of its own */
    uint64_t predecessor; /* the Ruby thread that had this one to itself until now, and so is dead; or 0 */
};

/* No struct is at an odd address. */
static inline uint64_t rt_roll_task_address(pid_t namespace_tid)
{
    return (uint64_t)namespace_tid * 2 + 1;
}

/* The thread that was at this address at this time, which is the holder's until released. NULL if memory ran
 * out. */
struct rt_roll_entry *rt_roll_claim(struct rt_roll *roll, uint64_t address, enum rt_holder holder,
                                    uint64_t time);
/* The same, for the tracer, of a thread that begins now and so can't have been there before `since`. */
struct rt_roll_entry *rt_roll_claim_new(struct rt_roll *roll, uint64_t address, uint64_t time,
                                        uint64_t since);
/* The same, of a kernel thread. Whoever sees it end
 * notes its death. `tid` is in the recorder's namespace, or 0 if that isn't known. */
struct rt_roll_entry *rt_roll_claim_task(struct rt_roll *roll, pid_t tid, pid_t namespace_tid,
                                         enum rt_holder holder, uint64_t time);
/* For a source that holds no thread: the one that did something at this time. That is the kernel's thread,
 * unless another source knows the Ruby thread on it. It is valid until the roll settles. NULL if memory ran
 * out.
 */
struct rt_roll_entry *rt_roll_visit(struct rt_roll *roll, const struct rt_visitor *visitor, uint64_t time);
/* Whether an earlier answer still holds. */
bool rt_roll_fits(const struct rt_roll_entry *entry, const struct rt_visitor *visitor, uint64_t time);
void rt_roll_release(struct rt_roll_entry *entry, enum rt_holder holder, uint64_t end);
void rt_roll_note_death(struct rt_roll_entry *entry, uint64_t time);
/* The same for all that lived on this kernel thread and that nobody holds. */
void rt_roll_note_task_death(struct rt_roll *roll, pid_t namespace_tid, uint64_t time);

/* A name that the program gave is replaced only by another such. */
void rt_roll_name(struct rt_roll_entry *entry, struct rt_text name, bool is_own);
void rt_roll_place(struct rt_roll_entry *entry, pid_t tid, pid_t namespace_tid);
/* Writes the thread's start if this is its first use. */
uint32_t rt_roll_key(struct rt_roll *roll, struct rt_roll_entry *entry);
/* For what a kernel thread did at this time: the key of the Ruby thread that it ran, or else its own. */
uint32_t rt_roll_key_on_task(struct rt_roll *roll, struct rt_roll_entry *task, uint64_t time);

/* Reads which threads are alive, and the names that the sampler doesn't. Returns how many Ractors there
 * are, or 0 if it couldn't. */
size_t rt_roll_take_attendance(struct rt_roll *roll, struct rt_ruby *ruby);

/* After the sources have settled: writes what has changed, and the exits of the dead that nobody holds. With
 * `is_final`, of all, and frees the roll's memory. */
void rt_roll_settle(struct rt_roll *roll, bool is_final);

#endif
