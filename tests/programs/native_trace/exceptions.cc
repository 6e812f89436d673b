// g++ calls the hooks as an exception unwinds, and clang++ doesn't.
static volatile int sink;

extern "C" {
__attribute__((noinline)) void clean()
{
    sink = 1;
}

__attribute__((noinline)) void thrower(int depth)
{
    if (!depth)
        throw depth;
    thrower(depth - 1);
    sink = 2;
}

__attribute__((noinline)) void wide()
{
    volatile char room[600];
    room[sink] = 1;
}
}

struct Guard {
    __attribute__((no_instrument_function, always_inline)) ~Guard() { clean(); }
};

extern "C" __attribute__((noinline)) void guarded()
{
    Guard guard;
    thrower(1);
}

int main()
{
    for (int round = 0; round < 20; round++) {
        try {
            guarded();
        } catch (int) {
        }
        if (round % 2)
            wide();
    }
}
