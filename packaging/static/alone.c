/* Linked into each static program, so that it loads none of the system's libraries. Even a static glibc loads
 * modules, and those of another version of glibc crash it. The linker's --wrap sends the calls here. */
#include <errno.h>
#include <nss.h>
#include <stddef.h>
#include <stdint.h>

void *rt_refuse_library(const char *path, int flags) __asm__("__wrap_dlopen");
intptr_t rt_refuse_converter(const char *to, const char *from) __asm__("__wrap_iconv_open");

/* libdw looks for debuginfod's client, and does without. */
void *rt_refuse_library(const char *path, int flags)
{
    (void)path;
    (void)flags;
    return NULL;
}

/* Converters are modules. This is iconv's answer on a system that lacks one. */
intptr_t rt_refuse_converter(const char *to, const char *from)
{
    (void)to;
    (void)from;
    errno = EINVAL;
    return -1;
}

/* So is every source of accounts but /etc/passwd and /etc/group. */
__attribute__((constructor)) static void take_accounts_from_files(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}
