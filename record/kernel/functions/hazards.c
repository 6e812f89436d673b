#include "kernel/functions/hazards.h"

#include "kernel/functions/glob.h"

#include <string.h>

static const char tracing[] =
    "*rethook* *kretprobe* *kprobe* *fprobe* *ftrace* *fgraph* return_to_handler trace_call_bpf "
    "__bpf_prog_enter* __bpf_prog_exit* __bpf_tramp_* bpf_get_* __bpf_get_* "
    "*snapshot_*branch_stack migrate_enable migrate_disable *rcu_read_*lock* rcu_is_watching preempt_count_* "
    "update_prog_stats inc_misses_counter bpf_prog_start_time bpf_prog_inc_misses_counter";

/* These would also show the work of our other BPF programs as the thread's own. */
static const char helpers[] =
    "*bpf_*_storage_get* *bpf_task_storage_* *bpf_local_storage_* bpf_selem_* *bpf_mem_* *bpf_ringbuf_* "
    "bpf_probe_read* bpf_ktime_* bpf_task_pt_regs bpf_map_lookup_elem bpf_spin_* bpf_dynptr_* *_nofault "
    "*_nofault_allowed nmi_uaccess_okay ktime_get_mono_fast_ns *htab_map_lookup_elem lookup_nulls_elem_raw "
    "*array_map_lookup_elem *perf_callchain* *callchain_entry *unwind_* *orc_find get_stack_info* "
    "__bpf_trace_* bpf_trace_run*";

/* Around these, RCU isn't watching, the current task changes, or the processor's own state is half made. */
static const char delicate[] =
    "rcu_* __rcu_* ct_* do_idle default_idle* arch_cpu_idle* *mwait_idle* intel_idle* poll_idle "
    "cpu_idle_poll *_idle_enter *_idle_exit cpuidle_* *safe_halt __switch_to* nmi_* *_nmi *_nmi_* "
    "lock_acquire lock_release lockdep_* trace_hardirqs_* *text_poke* *int3* sync_core do_sync_core";

static const char endless[] =
    "do_exit do_group_exit do_task_dead make_task_dead rewind_stack_and_make_dead *_sys_exit "
    "*_sys_exit_group "
    "kthread_exit *_and_exit *module_put_and_kthread_exit kthread panic vpanic nmi_panic_self_stop "
    "fortify_panic __fortify_panic __stack_chk_fail "
    "usercopy_abort cpu_startup_entry *play_dead stop_this_cpu machine_real_restart rest_init start_kernel "
    "start_secondary";

/* Padding, weak functions that were replaced, and stubs that are patched. */
static const char fake[] = "__pfx_* __cfi_* __ftrace_invalid_address__* __SCT__* __x86_*_thunk* *_text_start "
                           "*_text_end _stext _text";

bool rt_function_is_tracing(const char *name)
{
    return rt_glob_list_has(tracing, name);
}

bool rt_function_is_return_hook(const char *name)
{
    return rt_glob_list_has("arch_rethook_trampoline __kretprobe_trampoline kretprobe_trampoline", name);
}

bool rt_function_is_unsafe(const char *name)
{
    return rt_function_is_tracing(name) || rt_glob_list_has(helpers, name) ||
           rt_glob_list_has(delicate, name);
}

bool rt_function_never_returns(const char *name)
{
    return rt_glob_list_has(endless, name);
}

bool rt_module_is_generated(const char *module)
{
    return rt_glob_list_has("[bpf] [__builtin__*]", module);
}

bool rt_function_is_fake(const char *name)
{
    return rt_glob_list_has(fake, name) || strstr(name, ".cold");
}
