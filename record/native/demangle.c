#include "native/demangle.h"

#include "budget.h"
#include "mangled.h"
#include "map.h"
#include "native/symbols.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TRIAL_MICROSECONDS = 20000,
    TRIAL_LIMIT = 1 << 16,
    FAILURE_LIMIT = 16,
    PLAIN_LIMIT = 4 * RT_NAME_LIMIT,
};

enum verdict {
    PASSED = 1,
    FAILED,
};

/* Go and Rust have dots in their names too, so a word alone is no suffix if compilers always number it. */
static bool is_suffix(const char *dot)
{
    static const struct {
        const char *word;
        bool has_number;
    } suffixes[] = {{".cold"},       {".localalias"},      {".isra", true},
                    {".part", true}, {".constprop", true}, {".lto_priv", true},
                    {".llvm", true}, {".__uniq", true},    {".specialized", true}};
    size_t length = 1 + strcspn(dot + 1, ".");
    bool has_number = dot[length] && isdigit((unsigned char)dot[length + 1]);
    for (size_t index = 0; index < RT_COUNT(suffixes); index++)
        if (strlen(suffixes[index].word) == length && memcmp(dot, suffixes[index].word, length) == 0)
            return dot[-1] != '.' && (has_number || !suffixes[index].has_number);
    return false;
}

static size_t length_without_suffixes(const char *name)
{
    for (const char *dot = name; (dot = strchr(dot + 1, '.'));)
        if (is_suffix(dot))
            return (size_t)(dot - name);
    return strlen(name);
}

bool rt_symbol_is_part(const char *symbol)
{
    const char *dot = symbol && *symbol ? strstr(symbol + 1, ".part.") : NULL;
    return dot && is_suffix(dot);
}

static _Noreturn void run_trial(const char *name)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGPROF);
    sigprocmask(SIG_SETMASK, &others, NULL);
    signal(SIGPROF, SIG_DFL);
    if (setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = TRIAL_MICROSECONDS}, NULL))
        _exit(1);
    const char *plain = __cxa_demangle(name, NULL, NULL, NULL);
    _exit(plain && strlen(plain) > PLAIN_LIMIT);
}

/* The demangler can't be interrupted, so a child tries it first, on a short allowance of time. The child ends
 * without a signal, so that the rest of the recorder never hears of it. */
static bool passes_trial(const char *name)
{
    static struct rt_map verdicts;
    static int failures;
    uint64_t key = rt_hash(name, strlen(name));
    if (rt_map_get(&verdicts, key))
        return rt_map_get(&verdicts, key) == PASSED;
    if (failures == FAILURE_LIMIT || verdicts.count == TRIAL_LIMIT)
        return false;
    pid_t child = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (!child)
        run_trial(name);
    int status = -1;
    while (child > 0 && waitpid(child, &status, __WALL) < 0 && errno == EINTR)
        continue;
    failures += status != 0;
    rt_map_put(&verdicts, key, status ? FAILED : PASSED);
    return status == 0;
}

void rt_demangle(struct rt_buffer *out, const char *symbol)
{
    char name[RT_NAME_LIMIT + 1] = {0};
    memcpy(name, symbol, strnlen(symbol, RT_NAME_LIMIT));
    char *version = *name ? strchr(name + 1, '@') : NULL;
    bool is_stub = version && strcmp(version, "@plt") == 0;
    if (version)
        *version = '\0';
    if (*name)
        name[length_without_suffixes(name)] = '\0';
    bool is_mangled = strncmp(name, "_Z", 2) == 0 && (!rt_mangled_could_explode(name) || passes_trial(name));
    char *plain = is_mangled ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    if (plain)
        rt_drop_rust_hash(plain);
    rt_buffer_put_string(out, plain && strlen(plain) <= PLAIN_LIMIT ? plain : name);
    rt_buffer_put_string(out, is_stub ? "@plt" : "");
    free(plain);
}
