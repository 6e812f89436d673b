/* The names of classes and modules. */
#ifndef RT_RUBY_CLASSES_H
#define RT_RUBY_CLASSES_H

#include "ruby/objects.h"

enum rt_owner_result {
    RT_OWNER_NAMED,
    RT_OWNER_NAMELESS, /* an anonymous class, or one object's singleton: nothing was added */
    RT_OWNER_UNREADABLE,
};

/* Appends what Ruby 3.4 puts before the name of a method with this owner: "Shop::Cart#" or "Shop::Cart.". */
enum rt_owner_result rt_name_add_owner(struct rt_ruby *ruby, struct rt_name *name, uint64_t owner);

#endif
