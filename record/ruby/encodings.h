/* The names of a Ruby's encodings, which it numbers differently from version to version. */
#ifndef RT_RUBY_ENCODINGS_H
#define RT_RUBY_ENCODINGS_H

#include "ruby/ruby.h"

/* As rt_text wants it: NULL for UTF-8, and "BINARY" if it can't be found. The Ruby owns the name. */
const char *rt_ruby_encoding(struct rt_ruby *ruby, unsigned index);

#endif
