/* A function that GCC splits into a head, which it inlines, and a part. It recurses three deep, and then is
 * called once more. */
#include <stdio.h>

static volatile int sink;

int split(int depth);

int split(int depth) // NOLINT(misc-no-recursion)
{
    if (__builtin_expect(depth <= 0, 1))
        return 0;
    __asm__ volatile("int3; nop");
    for (int round = 0; round < sink; round++) {
        printf("%d %d\n", round, sink);
        printf("%d %d %d\n", depth, round, sink);
        printf("%d %d %d %d\n", sink, depth, round, sink);
    }
    sink = split(depth - 1);
    return sink;
}

int main(int argc, char **argv)
{
    (void)argv;
    sink = split(argc + 2);
    sink = split(argc);
    return 0;
}
