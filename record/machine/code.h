/* What an unwinder can tell from machine code where no unwind information speaks for it. */
#ifndef RT_MACHINE_CODE_H
#define RT_MACHINE_CODE_H

#include "machine/frame_state.h"

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RT_ELF_MACHINE = EM_X86_64,
    /* The registers that a function gives back as it got them. */
    RT_PRESERVED_REGISTERS = 1 << RT_REGISTER_BX | 1 << RT_REGISTER_FP | 0xf << RT_REGISTER_R12,
    RT_CODE_WINDOW = 16, /* bytes that the functions below look at */
    RT_CALL_WINDOW = 8,
    RT_ENTRY_SIZE = 64, /* a program's entry point makes its calls within this many bytes */
};

/* Code that is returned to although it made no call. */
enum rt_landing {
    RT_LANDING_NONE,
    RT_LANDING_SIGNAL, /* the end of a signal handler */
    RT_LANDING_ROOT,   /* the end of a coroutine or of a thread */
};

enum rt_landing rt_code_landing(const uint8_t code[RT_CODE_WINDOW]);
/* Where a register of the interrupted code is kept, from the stack pointer at RT_LANDING_SIGNAL. */
int rt_signal_frame_offset(enum rt_register number);

enum rt_call_kind {
    RT_CALL_NONE,
    RT_CALL_DIRECT,
    RT_CALL_INDIRECT,
};

/* Whether these bytes, which end at `end`, end with a call. Sets the target of a direct one. */
enum rt_call_kind rt_code_call(const uint8_t code[RT_CALL_WINDOW], uint64_t end, uint64_t *target);
/* Looks for what may be a jump, from `*at` on, in code that starts at `address`. Returns its target and moves
 * `*at` on; or returns 0. */
uint64_t rt_code_next_jump(const uint8_t *code, size_t size, uint64_t address, size_t *at);
/* If the code at `address` is a stub that jumps through a pointer, the address of the pointer; or 0. */
uint64_t rt_code_stub_slot(const uint8_t code[RT_CODE_WINDOW], uint64_t address);
/* The bytes of arguments that this code, which follows a call, takes off the stack. */
uint64_t rt_code_popped_arguments(const uint8_t code[RT_CODE_WINDOW]);

/* Given a function's code from its start to where it is now: how far its stack pointer is below its frame
 * pointer. False if it sets up none, or moves the stack pointer by an amount that the code doesn't show. */
bool rt_code_frame_size(const uint8_t *code, size_t size, uint64_t *frame_size);

#endif
