/* A USDT probe with its operands written out, so that a test knows the very text of the note. */
#define SEMAPHORE(name) __attribute__((section(".probes"), used)) volatile unsigned short name

#define PROBE(...) PROBE_AT("nop", __VA_ARGS__)

#define PROBE_AT(nop, name, semaphore, operands, ...)                     \
    __asm__ volatile("1: " nop "\n"                                       \
                     ".pushsection .note.stapsdt, \"\", \"note\"\n"       \
                     ".balign 4\n"                                        \
                     ".long 8, 3f - 2f, 3\n"                              \
                     ".asciz \"stapsdt\"\n"                               \
                     "2: .quad 1b, 0, " #semaphore "\n"                   \
                     ".asciz \"shop\", \"" #name "\", \"" operands "\"\n" \
                     "3: .balign 4\n"                                     \
                     ".popsection"                                        \
                     :                                                    \
                     : __VA_ARGS__                                        \
                     : "memory")
