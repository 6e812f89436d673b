#include "note.h"

SEMAPHORE(plugin_is_watched);

int plugin_run(int round);
int plugin_run(int round)
{
    int is_watched = plugin_is_watched;
    PROBE(plugin, plugin_is_watched, "-4@%%eax", "a"(round));
    return is_watched;
}
