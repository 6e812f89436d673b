/* Functions whose first instructions are hard on a uprobe. It prints the sum of their results. */
#include "note.h"

#include <stdio.h>

#define FUNCTION(name, body)                                                                               \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ": " body "\nret\n" \
            ".popsection");                                                                                \
    long name(void *to, const void *from, long unused, long count, long fifth)

FUNCTION(_begins_plainly, "mov %r8, %rax");
FUNCTION(_begins_locked, "lock incq (%rdi); mov (%rdi), %rax");
FUNCTION(_begins_by_swapping, "xchg %rax, %r8");
FUNCTION(_begins_with_flags, "pushfq; popfq; mov %r8, %rax");
FUNCTION(_begins_by_repeating, "rep movsb; mov %r8, %rax");
/* It is never called. */
FUNCTION(_begins_with_a_call, "syscall");

SEMAPHORE(first_semaphore);

void noted(unsigned count);
__attribute__((noinline)) void noted(unsigned count)
{
    PROBE(first, first_semaphore, "4@%0", "r"(count));
}

int main(void)
{
    long (*const functions[])(void *, const void *, long, long, long) = {
        _begins_plainly, _begins_locked, _begins_by_swapping, _begins_with_flags, _begins_by_repeating};
    long to = 0;
    const long from = 0;
    const volatile unsigned largest = -1U; /* so that no copy of the function is made for it */
    long sum = 0;
    for (int round = 0; round < 3; round++) {
        for (size_t index = 0; index < sizeof functions / sizeof *functions; index++)
            sum += functions[index](&to, &from, 0, sizeof from, 1000);
        noted(largest);
    }
    PROBE_AT(".byte 0x0f, 0x1f, 0x44, 0, 0", wide, 0, "", "i"(0));
    printf("%ld\n", sum);
    return 0;
}
