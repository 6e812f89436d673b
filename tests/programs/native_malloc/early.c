/* A library whose constructor allocates before that of a preloaded one has run, and whose dlsym allocates, as
 * that of an older glibc does. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static char *volatile from_dlsym;
static void *volatile leaked;

void *dlsym(void *handle, const char *name)
{
    if (!from_dlsym && (from_dlsym = calloc(1, 32)))
        memcpy(from_dlsym, "kept", 5);
    /* What comes after this library is what the caller is after, too. */
    return dlvsym(handle, name, strcmp(name, "aligned_alloc") ? "GLIBC_2.2.5" : "GLIBC_2.16");
}

static __attribute__((constructor)) void early(void)
{
    leaked = malloc(333);
    if (!from_dlsym)
        return;
    from_dlsym = realloc(from_dlsym, 64);
    if (!from_dlsym || strcmp(from_dlsym, "kept") != 0)
        abort();
    free(from_dlsym);
}
