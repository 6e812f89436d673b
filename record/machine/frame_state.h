/* The registers that unwinding starts from, by their DWARF numbers. Shared with BPF programs and agents. */
#ifndef RT_MACHINE_FRAME_STATE_H
#define RT_MACHINE_FRAME_STATE_H

#include <linux/types.h>

enum rt_register {
    RT_REGISTER_AX,
    RT_REGISTER_DX,
    RT_REGISTER_CX,
    RT_REGISTER_BX,
    RT_REGISTER_SI,
    RT_REGISTER_DI,
    RT_REGISTER_FP,
    RT_REGISTER_SP,
    RT_REGISTER_R8, /* and so on, up to r15 */
    RT_REGISTER_R12 = 12,
    RT_REGISTER_PC = 16,
    RT_REGISTER_COUNT,
};

enum {
    RT_ALL_REGISTERS = (1 << RT_REGISTER_COUNT) - 1,
};

struct rt_frame_state {
    __u64 registers[RT_REGISTER_COUNT];
    __u64 known; /* a bit for each */
};

#endif
