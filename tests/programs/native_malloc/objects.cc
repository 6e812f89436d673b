// Leaks through each form of new, and through a library that it then unloads, whose path is the argument.
#include <dlfcn.h>
#include <new>
#include <stdexcept>

struct alignas(128) Wide {
    char bytes[256];
};

static void *volatile latest;

extern "C" __attribute__((noinline)) void by_new()
{
    latest = new long;
    latest = new char[100];
    latest = new (std::nothrow) char[1000];
    latest = new Wide;
}

extern "C" __attribute__((noinline)) void by_exception()
{
    try {
        throw std::runtime_error("nothing of this is left");
    } catch (const std::exception &) {
        latest = nullptr;
    }
}

int main(int, char **arguments)
{
    by_new();
    by_exception();
    void *library = dlopen(arguments[1], RTLD_NOW);
    return !library || dlclose(library);
}
