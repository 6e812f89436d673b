/* What rt-view knows of its captures. Two analyses read them once, each in a thread of its own, and go on as
 * the last file grows: one by the wall clock, for all but the calls, and one for those. Their timelines go to
 * kept_lanes.h, which zooms are answered from. A profile is a further analysis, of an excerpt. */
#ifndef RT_VIEW_H
#define RT_VIEW_H

#include "excerpt.h"
#include "kept_lanes.h"

#include <pthread.h>

#define RT_NO_THREAD "the system is out of memory, or allows no more threads"

enum {
    RT_PASS_WALL,
    RT_PASS_CALLS,
    RT_PASS_COUNT
};

struct rt_pass {
    struct rt_view *view;
    pthread_t thread;
    bool is_started;
    /* Its thread holds `lock` but between chunks. Whoever waits for that holds `gate`, so turns are fair. */
    pthread_mutex_t gate;
    pthread_mutex_t lock;
    struct rt_kept_lanes lanes;
    struct rt_analysis *finished;

    /* Under the view's lock. */
    uint64_t bytes; /* that it has dealt with */
    bool is_done;
};

struct rt_view {
    /* The caller sets these before opening it. */
    struct rt_selection selection;
    uint64_t room; /* for temporary files */
    const char *title;
    const struct rt_buffer *comparison; /* or NULL */

    pthread_mutex_t lock; /* of the next four; take none of the others while holding it */
    pthread_cond_t has_grown;
    struct rt_following following;
    int failure; /* of a pass */
    struct rt_error error;

    atomic_bool is_closing;
    pthread_mutex_t profile_lock; /* of the next; and one is made at a time, for the memory's sake */
    struct rt_buffer whole_profiles[RT_PROFILE_KIND_COUNT]; /* the answers so far, if nothing grows */
    struct rt_pass passes[RT_PASS_COUNT];
};

/* Close it whatever the result. It must not move. */
int rt_view_open(struct rt_view *view, char *const *names, struct rt_error *error);
/* Starts the passes. */
int rt_view_start(struct rt_view *view, struct rt_error *error);
/* Makes whatever is reading give up. */
void rt_view_cancel(struct rt_view *view);
void rt_view_close(struct rt_view *view);

struct rt_view_status {
    uint64_t bytes; /* that both passes have dealt with */
    uint64_t size;  /* of what there is to read */
    bool is_live;   /* or a pass has yet to get to the end */
    bool is_growing;
    const char *trouble; /* or NULL */
};

struct rt_view_status rt_view_status(struct rt_view *view);
/* Looks for growth, and wakes the passes. Fails if one of those has. */
int rt_view_poll(struct rt_view *view, struct rt_error *error);

/* Holds the pass still, and gives its analysis so far, or NULL if it has failed. Unlock it either way. To
 * hold both, take them in order. */
struct rt_analysis *rt_pass_lock(struct rt_pass *pass);
void rt_pass_unlock(struct rt_pass *pass);

/* Where a run is on the page's timeline: its `earliest` lies at `place`. */
struct rt_run_layout {
    uint8_t id[16];
    uint64_t place;
    uint64_t earliest;
    uint64_t start;
    uint64_t begin; /* these two are as far as the selection and both passes go */
    uint64_t end;
};

/* What all answers go by, as of one moment. */
struct rt_layout {
    struct rt_run_layout *runs;
    struct rt_thread_summary *threads; /* with `selected` set */
    size_t run_count;
    size_t thread_count;
};

/* Free the layout either way. */
int rt_view_lay_out(struct rt_view *view, struct rt_layout *layout, struct rt_error *error);
/* The same, from analyses that are held still. `summary` becomes the first one's as if that had finished;
 * free only its `processes`. */
int rt_layout_make(struct rt_layout *layout, struct rt_analysis *const *analyses, struct rt_summary *summary,
                   struct rt_error *error);
void rt_layout_free(struct rt_layout *layout);

static inline uint64_t rt_place_of(const struct rt_run_layout *run, uint64_t time)
{
    return run->place + (time > run->earliest ? time - run->earliest : 0);
}

static inline uint64_t rt_time_at(const struct rt_run_layout *run, uint64_t place)
{
    return run->earliest + (place > run->place ? place - run->place : 0);
}

#endif
