/* Streams JSON past the importers, each of which names the values that it wants. */
#ifndef RT_JSON_H
#define RT_JSON_H

#include "import.h"

enum rt_json_type {
    RT_JSON_SCALAR, /* a string or a number; null, true and false count only in an array */
    RT_JSON_OPEN,   /* of an object or an array */
    RT_JSON_CLOSE,
};

struct rt_json_value {
    int id; /* its route's */
    enum rt_json_type type;
    struct rt_text text; /* of a scalar; at an opening, its key if the route's last step is "%" */
    const char *path;
};

struct rt_json_route {
    const char *path; /* keys joined by "/", with "*" for any item of an array and "%" for any key */
    int id;
    bool is_proof; /* that the file is of this format */
};

struct rt_json_format {
    const struct rt_json_route *routes; /* ends with a NULL path */
    size_t state_size;                  /* the state starts zeroed */
    bool may_be_cut;
    void (*take)(struct rt_import *import, void *state, const struct rt_json_value *value);
    /* `open` is how many objects and arrays the end of the file has left open. */
    void (*finish)(struct rt_import *import, void *state, size_t open);
    void (*free)(void *state);
};

bool rt_json_recognises(struct rt_text head);
/* Reads the source as whichever of the importers' JSON formats it proves to be. */
void rt_json_read(struct rt_import *import);

/* These fail the import, and give 0, if the value is something else. */
struct rt_decimal rt_json_number(struct rt_import *import, const struct rt_json_value *value);
uint64_t rt_json_count(struct rt_import *import, const struct rt_json_value *value, uint64_t most);

/* 0 for what is no line number. */
int32_t rt_json_line_number(const struct rt_json_value *value);
/* 0 for what is no scalar. */
uint32_t rt_json_string(struct rt_import *import, const struct rt_json_value *value);

/* Appends to an array that has `name##s`, `name##_count` and `name##_capacity` in `owner`. */
#define RT_IMPORT_APPEND(import, owner, name, ...)                                                      \
    (rt_import_check(import,                                                                            \
                     RT_RESERVE((owner)->name##s, (owner)->name##_capacity, (owner)->name##_count + 1)) \
         ? (void)0                                                                                      \
         : (void)((owner)->name##s[(owner)->name##_count++] = __VA_ARGS__))

#endif
