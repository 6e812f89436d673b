/* The functions of the C library that change stacks or code behind the hooks' back. Each tells the hooks and
 * goes on to the real one. They run in every program that the agent is preloaded into. dlopen isn't among
 * them, since what it finds depends on who calls it. */
#undef _FORTIFY_SOURCE /* it renames longjmp */

#include "agent/native/calls.h"
#include "agent/offer.h"
#include "machine/inside.h"

#include <dlfcn.h>
#include <errno.h>
#include <setjmp.h>

enum detour {
    LONGJMP,
    BARE_LONGJMP,
    SIGLONGJMP,
    CHECKED_LONGJMP,
    VFORK,
    DLCLOSE,
    DETOUR_COUNT,
};

enum jump_buffers {
    UNREADABLE,
    PLAIN,
    SCRAMBLED,
};

typedef void any_function(void);
typedef void jump_function(jmp_buf buffer, int value);

static enum jump_buffers jump_buffers;

static any_function *real(enum detour detour)
{
    static const char *const names[] = {"longjmp",       "_longjmp", "siglongjmp",
                                        "__longjmp_chk", "vfork",    "dlclose"};
    static any_function *_Atomic functions[DETOUR_COUNT];
    if (!functions[detour]) {
        int saved_errno = errno;
        functions[detour] = __extension__(any_function *) dlsym(RTLD_NEXT, names[detour]);
        /* The failure isn't the program's to find. */
        if (!functions[detour])
            dlerror();
        errno = saved_errno;
    }
    return functions[detour];
}

static __attribute__((noinline)) enum jump_buffers try_jump_buffer(void)
{
    jmp_buf buffer;
    if (_setjmp(buffer))
        return UNREADABLE;
    uint64_t frame = (uintptr_t)__builtin_dwarf_cfa();
    if (frame - rt_machine_jump_target(buffer, false) < 2 * sizeof buffer)
        return PLAIN;
    return frame - rt_machine_jump_target(buffer, true) < 2 * sizeof buffer ? SCRAMBLED : UNREADABLE;
}

/* Now, since dlsym isn't safe in a signal handler. */
static __attribute__((constructor)) void find_real_functions(void)
{
    for (enum detour detour = 0; detour < DETOUR_COUNT; detour++)
        real(detour);
    jump_buffers = try_jump_buffer();
}

static _Noreturn void jump(enum detour detour, jmp_buf buffer, int value)
{
    if (jump_buffers != UNREADABLE)
        rt_calls_jump(rt_machine_jump_target(buffer, jump_buffers == SCRAMBLED));
    ((jump_function *)(real(detour) ? real(detour) : real(LONGJMP)))(buffer, value);
    __builtin_unreachable();
}

RT_EXPORTED void longjmp(jmp_buf buffer, int value)
{
    jump(LONGJMP, buffer, value);
}

RT_EXPORTED void _longjmp(jmp_buf buffer, int value)
{
    jump(BARE_LONGJMP, buffer, value);
}

RT_EXPORTED void siglongjmp(sigjmp_buf buffer, int value)
{
    jump(SIGLONGJMP, buffer, value);
}

RT_EXPORTED _Noreturn void __longjmp_chk(jmp_buf buffer, int value);
void __longjmp_chk(jmp_buf buffer, int value)
{
    jump(CHECKED_LONGJMP, buffer, value);
}

static __attribute__((used)) any_function *choose_vfork(void)
{
    rt_calls_before_vfork();
    return real(VFORK);
}

RT_MACHINE_DEFINE_DETOUR(vfork, choose_vfork);

RT_EXPORTED int dlclose(void *handle)
{
    rt_calls_begin_unload();
    int result = ((int (*)(void *))real(DLCLOSE))(handle);
    rt_calls_end_unload();
    return result;
}
