/* Where a probe's arguments are, and which instructions may hold one. */
#ifndef RT_MACHINE_PROBE_POINTS_H
#define RT_MACHINE_PROBE_POINTS_H

#include "probes.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Debian's loader looks in the folders of this name even without its cache. */
#define RT_MACHINE_MULTIARCH "x86_64-linux-gnu"

enum {
    RT_MACHINE_ARGUMENT_REGISTERS = 6,
    RT_MACHINE_PROBE_WINDOW = 8, /* bytes of an instruction that are looked at */
};

/* At a function's first instruction: its integer or pointer argument at this position. */
struct rt_probe_fetch rt_machine_argument(unsigned position);
const char *rt_machine_argument_register(unsigned position);

/* Reads an operand as the assembler writes it, for a value of `size` bytes. If it names a variable, `symbol`
 * is set, and the distance from the probe to that must be added to the displacement. False if it is of a kind
 * that can't be fetched. */
bool rt_machine_parse_operand(const char *text, unsigned size, struct rt_probe_fetch *fetch, char *symbol,
                              size_t symbol_size);

bool rt_machine_is_nop(const uint8_t code[RT_MACHINE_PROBE_WINDOW]);
/* Whether Linux, from 6.18, may turn a uprobe on this nop into a call. That overwrites the red zone. */
bool rt_machine_nop_may_become_call(const uint8_t code[RT_MACHINE_PROBE_WINDOW]);
/* Whether every kernel puts a uprobe on this instruction, fires it once, and runs the instruction rightly. */
bool rt_machine_is_safe_to_probe(const uint8_t code[RT_MACHINE_PROBE_WINDOW]);

#endif
