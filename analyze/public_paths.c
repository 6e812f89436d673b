#include "public_paths.h"

#include "traced.h"

#include <string.h>

#define MOST_PARTS 64
#define LONGEST_PATH 4096

#define TOP_FOLDERS "app,lib,bin,exe,config,db,script,scripts,spec,test"
#define APP_FOLDERS                                                                                   \
    "models,controllers,views,helpers,jobs,mailers,channels,services,workers,components,serializers," \
    "policies,graphql,initializers,environments,migrate,support"
#define HOME_FOLDERS "home,Users,users"
/* A lib/ in one of these is the system's, and what is below it may be anyone's name. */
#define SYSTEM_FOLDERS ",var,usr,local,opt,srv,data,mnt,tmp,root,share,.local"
#define KERNEL_FOLDERS \
    "arch,block,crypto,drivers,fs,include,init,io_uring,ipc,kernel,lib,mm,net,security,sound,virt"
#define NATIVE_ENDINGS "c,h,cc,cpp,cxx,hh,hpp,hxx,tcc,inc,def,s,S,y,rs,go,zig"
#define ENDINGS "rb,rbw,rake,ru,erb,haml,slim,builder,jbuilder,gemspec,thor,so," NATIVE_ENDINGS
#define PLAIN_NAMES "-e,-,(eval),(erb),(irb),Rakefile,Gemfile"

struct parts {
    struct rt_text items[MOST_PARTS];
    size_t count; /* the last is the file's name */
};

static bool is_one_of(struct rt_text part, const char *list)
{
    return rt_text_lists(rt_text_of(list), part);
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool is_lower(char letter)
{
    return letter >= 'a' && letter <= 'z';
}

/* Text with spaces, quotes or brackets is more likely a label that was given to eval than a file's name. */
static bool is_plain(struct rt_text part)
{
    for (size_t index = 0; index < part.size; index++) {
        char letter = part.bytes[index];
        if (!is_lower((char)(letter | 0x20)) && !is_digit(letter) && !(letter & 0x80) &&
            (!letter || !strchr("_-.+", letter)))
            return false;
    }
    return part.size && !rt_text_is(part, "..");
}

/* "rack-3.0.8" */
static bool has_version(struct rt_text part)
{
    for (size_t index = 1; index + 2 < part.size; index++)
        if (part.bytes[index] == '-' && is_digit(part.bytes[index + 1]) &&
            memchr(part.bytes + index, '.', part.size - index))
            return true;
    return false;
}

static bool is_source_file(const struct parts *parts)
{
    struct rt_text name = parts->items[parts->count - 1];
    if (is_one_of(name, PLAIN_NAMES))
        return true;
    if (!is_plain(name))
        return false;
    if (parts->count > 1 && is_one_of(parts->items[parts->count - 2], "bin,exe"))
        return true;
    /* The headers of C++, such as include/c++/12/vector, have no ending. */
    if (parts->count > 3 && rt_text_is(parts->items[parts->count - 3], "c++"))
        return true;
    /* Not only the last ending, because of "libc.so.6". */
    struct rt_text ending;
    for (rt_text_next_item(&name, '.', &ending); rt_text_next_item(&name, '.', &ending);)
        if (name.size ? rt_text_is(ending, "so") : is_one_of(ending, ENDINGS))
            return true;
    return false;
}

/* Whether a gem or Ruby's library begins at this folder, which isn't the first. */
static bool begins_library(const struct parts *parts, size_t index)
{
    const struct rt_text *at = &parts->items[index];
    size_t folders = parts->count - 1 - index;
    if (folders >= 2 && rt_text_is(at[0], "gems") && has_version(at[1]))
        return true;
    if (folders >= 3 && rt_text_is(at[0], "bundler") && rt_text_is(at[1], "gems"))
        return true;
    if (folders < 2 || !rt_text_is(at[1], "ruby"))
        return false;
    if (rt_text_is(at[0], "share"))
        return rt_text_is(at[-1], "usr") || (index == 1 && !at[-1].size);
    return folders >= 3 && is_one_of(at[0], "lib,lib64") && at[2].size &&
           (is_digit(at[2].bytes[0]) || is_one_of(at[2], "vendor_ruby,site_ruby"));
}

/* Whether the folder is at the top of a project, so that all below it is the project's. */
static bool begins_project(const struct parts *parts, size_t index)
{
    const struct rt_text *at = &parts->items[index];
    if (!is_one_of(*at, TOP_FOLDERS) || (index && is_one_of(at[-1], HOME_FOLDERS)))
        return false;
    if (index + 2 == parts->count || is_one_of(at[1], APP_FOLDERS))
        return true;
    bool is_in_home = index > 1 && is_one_of(at[-2], HOME_FOLDERS);
    return rt_text_is(*at, "lib") && !is_in_home && !(index && is_one_of(at[-1], SYSTEM_FOLDERS));
}

/* Both searches go from the file upwards, so that of two readings the one that tells less wins. */
static bool split_parts(const struct parts *parts, const char *path, size_t *hidden)
{
    size_t name = parts->count - 1;
    size_t highest = name;
    while (highest && is_plain(parts->items[highest - 1]))
        highest--;
    for (size_t index = name; index > highest && index > 1 && is_plain(parts->items[name]); index--) {
        if (begins_library(parts, index - 1)) {
            /* The slash stays, because that is how readers know a library. */
            *hidden = (size_t)(parts->items[index - 1].bytes - path) - 1;
            return true;
        }
    }
    size_t top = name;
    for (size_t index = name; top == name && index > highest; index--)
        if (begins_project(parts, index - 1))
            top = index - 1;
    *hidden = (size_t)(parts->items[top].bytes - path);
    return is_source_file(parts);
}

/* What is inside "<internal:kernel>", or else the path itself. */
static struct rt_text unwrap(struct rt_text path)
{
    static const char front[] = "<internal:";
    const size_t size = sizeof front - 1;
    if (path.size > size + 1 && memcmp(path.bytes, front, size) == 0 && path.bytes[path.size - 1] == '>')
        return (struct rt_text){path.bytes + size, path.size - size - 1};
    return path;
}

static bool split_path(struct rt_text path, struct rt_text *directory, struct rt_text *rest)
{
    struct rt_text inner = unwrap(path);
    *directory = (struct rt_text){inner.bytes, 0, path.encoding};
    *rest = (struct rt_text){path.bytes, path.size};
    if (!path.size || (inner.size < path.size && is_plain(inner)))
        return true;
    struct parts parts = {.count = 0};
    struct rt_text left = inner;
    while (parts.count < MOST_PARTS && rt_text_next_item(&left, '/', &parts.items[parts.count]))
        parts.count++;
    bool is_public = !left.size && inner.size <= LONGEST_PATH && inner.bytes[inner.size - 1] != '/' &&
                     split_parts(&parts, inner.bytes, &directory->size);
    *rest = (struct rt_text){inner.bytes + directory->size, inner.size - directory->size};
    return is_public;
}

bool rt_source_split(const struct rt_method *method, struct rt_text *directory, struct rt_text *rest)
{
    struct rt_text left = method->file;
    struct rt_text part;
    bool is_kernels = method->kind == RT_METHOD_KERNEL && left.size <= LONGEST_PATH &&
                      rt_text_next_item(&left, '/', &part) && is_one_of(part, KERNEL_FOLDERS);
    while (is_kernels && rt_text_next_item(&left, '/', &part))
        is_kernels = is_plain(part);
    if (!split_path(method->file, directory, rest))
        return false;
    if (is_kernels) {
        directory->size = 0;
        *rest = (struct rt_text){method->file.bytes, method->file.size};
    }
    return true;
}

struct rt_text rt_module_split(struct rt_text path, struct rt_text *directory)
{
    *directory = path;
    while (directory->size && path.bytes[directory->size - 1] != '/')
        directory->size--;
    return (struct rt_text){path.bytes + directory->size, path.size - directory->size};
}

static bool spells(const char *name, struct rt_text directory)
{
    for (size_t index = 0; index < directory.size; index++)
        if (name[index] != directory.bytes[index] && (name[index] != '_' || is_lower(directory.bytes[index])))
            return false;
    return true;
}

void rt_put_name_without(struct rt_buffer *out, struct rt_text name, struct rt_text directory)
{
    /* Such a name begins with an underscore, which spares "load_app_config" in /app/. */
    for (size_t at = 0; directory.size > 1 && at < LONGEST_PATH && at + 1 + directory.size <= name.size;
         at++) {
        if (name.bytes[at] == '_' && (!at || strchr("#. ", name.bytes[at - 1])) &&
            spells(name.bytes + at + 1, directory)) {
            size_t end = at + 1 + directory.size;
            rt_buffer_put(out, name.bytes, at + 1);
            rt_buffer_put(out, name.bytes + end, name.size - end);
            return;
        }
    }
    rt_buffer_put(out, name.bytes, name.size);
}
