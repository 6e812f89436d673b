/* A library with a copy of the collector to itself. */
#include <rtrace/collector.h>

__attribute__((visibility("default"))) void speak(const char *name, void (*inside)(void));
void speak(const char *name, void (*inside)(void))
{
    RTRACE_SCOPE(name);
    rtrace_markf("in %s", name);
    if (inside)
        inside();
}
